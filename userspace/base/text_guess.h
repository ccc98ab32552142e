/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Finds the name that a misspelt word was meant to be. */
#ifndef FLOWSIG_BASE_TEXT_GUESS_H
#define FLOWSIG_BASE_TEXT_GUESS_H

#include "base/text.h"

/* Set @word, and leave the rest zero. */
struct flowsig_guess {
	const char *word;
	const char *best, *rival;	/* the second is just as near */
	unsigned int distance;
};

void flowsig_guess_offer(struct flowsig_guess *guess, const char *name);
/* The end of a message: "; did you mean 'NAME'?", or nothing if no name was near. */
struct flowsig_text flowsig_guess_text(const struct flowsig_guess *guess);

#endif

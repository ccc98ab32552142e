// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <ctype.h>
#include <stdio.h>

#include "base/text_guess.h"

#define MAX_WORD	32
#define MAX_EDITS	3
#define MIN_PART	4

/* How many letters must be added, dropped, changed or swapped with the next. */
static unsigned int edits_between(const char *a, size_t a_len, const char *b, size_t b_len)
{
	u8 edits[MAX_WORD + 1][MAX_WORD + 1];

	for (size_t i = 0; i <= a_len; i++) {
		edits[i][0] = i;
		for (size_t j = 1; j <= b_len; j++) {
			u8 least = edits[i][j - 1] + 1;

			if (i) {
				bool differs = tolower((u8)a[i - 1]) != b[j - 1];

				least = min_t(u8, least, edits[i - 1][j] + 1);
				least = min_t(u8, least, edits[i - 1][j - 1] + differs);
			}
			if (i > 1 && j > 1 && !strncasecmp(a + i - 1, b + j - 2, 1) &&
			    !strncasecmp(a + i - 2, b + j - 1, 1))
				least = min_t(u8, least, edits[i - 2][j - 2] + 1);
			edits[i][j] = least;
		}
	}
	return edits[a_len][b_len];
}

void flowsig_guess_offer(struct flowsig_guess *guess, const char *name)
{
	const size_t len = strlen(guess->word), name_len = strlen(name);
	unsigned int distance;

	if (len < 2 || len > MAX_WORD || name_len > MAX_WORD)
		return;
	distance = edits_between(guess->word, len, name, name_len);
	if (distance > min_t(size_t, (len + 1) / 3, MAX_EDITS)) {
		/* As "lifetime" for session_lifetime. Any likely typo is nearer. */
		if (min_t(size_t, len, name_len) < MIN_PART ||
		    !(strcasestr(name, guess->word) || strcasestr(guess->word, name)))
			return;
		distance = MAX_EDITS + 1;
	}
	if (!guess->best || distance < guess->distance)
		*guess = (struct flowsig_guess){ guess->word, name, NULL, distance };
	else if (distance == guess->distance && !guess->rival)
		guess->rival = name;
}

struct flowsig_text flowsig_guess_text(const struct flowsig_guess *guess)
{
	struct flowsig_text text = {};

	if (guess->rival)
		snprintf(text.s, sizeof(text.s), "; did you mean '%s' or '%s'?", guess->best,
			 guess->rival);
	else if (guess->best)
		snprintf(text.s, sizeof(text.s), "; did you mean '%s'?", guess->best);
	return text;
}

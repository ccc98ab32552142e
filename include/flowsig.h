/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * libflowsig signs and verifies UDP multicast inside a program; see libflowsig(3).
 *
 * The caller brings packets and the time. The library opens no socket, starts no thread and
 * prints nothing. One thread at a time may use a signer or a verifier, and they share nothing
 * that changes. A function that returns an int gives a negative errno on failure.
 */
#ifndef LIBFLOWSIG_H
#define LIBFLOWSIG_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each @error is NULL, or has this many bytes for one line that says what went wrong. */
#define FLOWSIG_ERROR_SIZE	1024
/* The most messages that one call takes. */
#define FLOWSIG_MAX_BATCH	1024

const char *flowsig_version(void);

/* Time. */

/*
 * One moment, in nanoseconds. Read it after a batch has arrived, and before sending what the
 * call returns: a time that is too early makes TV-HORS forgeable. A program that learns that
 * its virtual machine was paused or cloned adds a second to @suspended from then on.
 */
struct flowsig_clocks {
	uint64_t monotonic;	/* CLOCK_MONOTONIC; deadlines are on this one */
	uint64_t wall;		/* CLOCK_REALTIME */
	uint64_t raw;		/* CLOCK_MONOTONIC_RAW */
	uint64_t suspended;	/* CLOCK_BOOTTIME less CLOCK_MONOTONIC */
};

void flowsig_clocks_read(struct flowsig_clocks *now);

/* Messages. */

struct flowsig_address {
	uint8_t ip[16];		/* in network order; IPv4 as ::ffff:a.b.c.d */
	uint16_t port;		/* in host order */
};

/* The first eleven are the module's counters of those names. Later releases may add more. */
enum flowsig_verdict {
	FLOWSIG_IS_SIGNED = 1,
	FLOWSIG_IS_DROPPED,
	FLOWSIG_IS_VERIFIED,
	FLOWSIG_IS_UNSIGNED,
	FLOWSIG_IS_MALFORMED,
	FLOWSIG_IS_FORGED,
	FLOWSIG_IS_REPLAYED,
	FLOWSIG_IS_STALE,
	FLOWSIG_IS_UNKNOWN_SESSION,
	FLOWSIG_IS_UNVERIFIABLE,
	FLOWSIG_IS_UNSIGNED_FROM,
	FLOWSIG_IS_PENDING,	/* under mode = monitor; it comes again with its verdict */
	FLOWSIG_IS_OTHER,	/* not of this flow, so nothing was done with it */
	FLOWSIG_IS_CONTROL,	/* made by a signer, for the group */
	FLOWSIG_IS_TIME,	/* a time request or reply, to send as a unicast datagram */
};

const char *flowsig_verdict_name(uint32_t verdict);

/* Output: put it on the network. */
#define FLOWSIG_SEND	0x1U
/* Output: from a verifier, give its payload to the application. */
#define FLOWSIG_DELIVER	0x2U
/* Input to a signer: make an IP packet of this datagram, so that it can take an option trailer. */
#define FLOWSIG_WRAP	0x4U
/* Input to a verifier: no trailer followed this datagram. Only explanations depend on it. */
#define FLOWSIG_WHOLE	0x8U

/*
 * As input, it is either a whole IP @packet, or else a datagram: @payload, @source and
 * @destination. Zero what is not used. As output, it has the datagram, and the packet if
 * there is one. A proof covers only the payload and, by default, the addresses and ports.
 */
struct flowsig_message {
	const uint8_t *packet;
	size_t packet_len;
	const uint8_t *payload;
	size_t payload_len;
	struct flowsig_address source;
	struct flowsig_address destination;
	uint32_t interface;	/* any number; each has its own streams and replay windows */
	uint32_t flags;
	uint16_t verdict;	/* output: enum flowsig_verdict */
	uint8_t hop_limit;	/* under FLOWSIG_WRAP; 0 means 1 */
	uint8_t reserved[17];
	uint64_t tag;		/* the caller's, and 0 in what the library makes */
};

/* Options: one [sign] or [verify] section of flowsig.conf(5). They never change. */

struct flowsig_options;

/*
 * From the text of a config. @section is "sign NAME" or "verify NAME", or NULL if there is only
 * one. Both of these read the files that it names, but for the identity. Paths are relative to
 * the working directory.
 */
int flowsig_options_parse(struct flowsig_options **options, const char *text, const char *section,
			  char *error);
/* From a key, its value, the next key and so on, up to a NULL. @kind is "sign" or "verify". */
int flowsig_options_build(struct flowsig_options **options, const char *kind,
			  const char *const *keys_and_values, char *error);
/* Value number @index of @key, or its default, as "flowsig check" prints it; or NULL. */
const char *flowsig_options_get(const struct flowsig_options *options, const char *key,
				size_t index);
/* What was made from them stays usable. Every _free function takes NULL. */
void flowsig_options_free(struct flowsig_options *options);

/*
 * Signers and verifiers.
 *
 * Their _run takes @count messages, which may be none, and does whatever is due. It returns the
 * number of messages at *@out, in order; or -E2BIG, or -EINVAL for an unknown flag or a reserved
 * byte that is set. Control and time messages are consumed. Every other input comes out once,
 * now or later, not counting FLOWSIG_IS_PENDING. The output lasts until the next _run, _flush or
 * _free, and may point into the input. The library keeps no pointer to an input.
 *
 * Call _run again by the _deadline, which is UINT64_MAX if there is none. _flush gives back all
 * that is held. _counter gives the name and value of counter @index, or NULL past the last.
 *
 * _expiry tells of certificate or revocation list @index, or gives NULL past the last: a line for
 * people, which lasts until the next call, and the wall times from which to show it and at which
 * the thing ends. A verifier has those of the senders that it hears.
 */

struct flowsig_signer;
struct flowsig_job;

/*
 * @time_service is where the caller takes time requests, or NULL if nowhere. With an address
 * of zeros, receivers ask at the stream's source. It signs nothing until its first jobs are done.
 */
int flowsig_signer_new(struct flowsig_signer **signer, struct flowsig_options *options,
		       const struct flowsig_address *time_service, const struct flowsig_clocks *now,
		       char *error);
void flowsig_signer_free(struct flowsig_signer *signer);
/* Takes the certificates and lists of @options, and nothing else. A failure changes nothing. */
int flowsig_signer_reload(struct flowsig_signer *signer, struct flowsig_options *options,
			  char *error);
int flowsig_signer_run(struct flowsig_signer *signer, const struct flowsig_message *in,
		       size_t count, const struct flowsig_clocks *now,
		       const struct flowsig_message **out);
int flowsig_signer_flush(struct flowsig_signer *signer, const struct flowsig_clocks *now,
			 const struct flowsig_message **out);
uint64_t flowsig_signer_deadline(const struct flowsig_signer *signer);
const char *flowsig_signer_counter(const struct flowsig_signer *signer, size_t index,
				   uint64_t *value);
const char *flowsig_signer_expiry(struct flowsig_signer *signer, size_t index, uint64_t *warning,
				  uint64_t *end);

/* Slow work that is due, or NULL. Ask after _new, _run and _finish_job. It lends one at a time. */
struct flowsig_job *flowsig_signer_take_job(struct flowsig_signer *signer);
/* Makes a key, or reads and evolves the identity file. Any thread with 512 KiB of stack will do. */
void flowsig_job_run(struct flowsig_job *job);
/* Takes the job back. After a failure the signer goes on as it can, and tries again in a second. */
int flowsig_signer_finish_job(struct flowsig_signer *signer, struct flowsig_job *job,
			      const struct flowsig_clocks *now, char *error);
/* Only for a job whose signer has been freed. */
void flowsig_job_free(struct flowsig_job *job);

struct flowsig_verifier;

/* It refuses packets that were signed before @now, since it cannot know if they are replays. */
int flowsig_verifier_new(struct flowsig_verifier **verifier, struct flowsig_options *options,
			 const struct flowsig_clocks *now, char *error);
void flowsig_verifier_free(struct flowsig_verifier *verifier);
/* Keeps its replay windows, and the sessions that are still trusted. A failure changes nothing. */
int flowsig_verifier_reload(struct flowsig_verifier *verifier, struct flowsig_options *options,
			    const struct flowsig_clocks *now, char *error);
int flowsig_verifier_run(struct flowsig_verifier *verifier, const struct flowsig_message *in,
			 size_t count, const struct flowsig_clocks *now,
			 const struct flowsig_message **out);
int flowsig_verifier_flush(struct flowsig_verifier *verifier, const struct flowsig_clocks *now,
			   const struct flowsig_message **out);
uint64_t flowsig_verifier_deadline(const struct flowsig_verifier *verifier);
const char *flowsig_verifier_counter(const struct flowsig_verifier *verifier, size_t index,
				     uint64_t *value);
const char *flowsig_verifier_expiry(struct flowsig_verifier *verifier, size_t index,
				    uint64_t *warning, uint64_t *end);
/*
 * For keeping revocation lists across a restart. The first gives a name for a file, unique to
 * authority @index, or NULL past the last. It sets the @serial of that authority's list, and if
 * @text is not NULL its text, which lasts until the next call; 0 and NULL if there is none.
 * The second takes such a text, and ignores it unless it is the newest of an authority in use.
 */
const char *flowsig_verifier_revocations(struct flowsig_verifier *verifier, size_t index,
					 uint64_t *serial, const char **text);
int flowsig_verifier_revoke(struct flowsig_verifier *verifier, const char *text, char *error);
/*
 * What has gone wrong since the last call, for people: a line with each cause, and an indented
 * one with its remedy. Empty if all is well. The text lasts until the next call.
 */
const char *flowsig_verifier_explain(struct flowsig_verifier *verifier);

#ifdef __cplusplus
}
#endif

#endif

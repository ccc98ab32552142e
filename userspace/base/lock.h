/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Locks that belong to the caller's network namespace. They are files that only
 * their owner can open, so no other user can take one first.
 */
#ifndef FLOWSIG_BASE_LOCK_H
#define FLOWSIG_BASE_LOCK_H

#define FLOWSIG_LOCK_DIRECTORY "/run/flowsig"
#define FLOWSIG_RUN_PATH_LEN 64

/* The path of this namespace's file @name, in that directory. Returns 0 or a negative errno. */
int flowsig_run_path(char path[FLOWSIG_RUN_PATH_LEN], const char *name);

/* Returns a descriptor that holds the lock, or a negative errno: -EWOULDBLOCK if it is taken. */
int flowsig_lock_daemon(void);
/* Whether anyone holds that: 1, 0 or a negative errno. Asking never gets in a daemon's way. */
int flowsig_daemon_is_running(void);

/*
 * Waits for others to finish changing the flows and the nft table, so that the
 * two end up in agreement. Where the lock cannot be made, the change must still
 * go ahead: pass the result, whatever it is, to flowsig_unlock().
 */
int flowsig_lock_changes(void);
void flowsig_unlock(int lock);

#endif

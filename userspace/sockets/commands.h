/* SPDX-License-Identifier: GPL-2.0 */
/*
 * "flowsig send" and "flowsig receive". This folder uses nothing of flowsig's but the library's
 * public header. Each takes its words from its own name on, and returns an exit status.
 */
#ifndef FLOWSIG_SOCKETS_COMMANDS_H
#define FLOWSIG_SOCKETS_COMMANDS_H

int flowsig_send_main(char **words);
int flowsig_receive_main(char **words);

#endif

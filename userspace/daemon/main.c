// SPDX-License-Identifier: GPL-2.0
/* flowsigd: options, signals and the event loop. */
#include <getopt.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/lock.h"
#include "daemon/daemon.h"
#include "proto/identity/record.h"
#include "version.h"

static const char usage[] =
	"Usage: flowsigd [-c FILE] [--state DIR]\n"
	"\n"
	"Installs the flows of a config, and keeps their sessions going.\n"
	"\n"
	"  -c, --config FILE  the config (" FLOWSIG_DEFAULT_CONFIG ")\n"
	"      --state DIR    periods, guarded groups and revocation lists (" FLOWSIG_DEFAULT_STATE ")\n"
	"  -h, --help         print this text\n"
	"  -V, --version      print the version\n"
	"\n"
	"SIGHUP reloads the config. Flows outlive the daemon; 'flowsig flush' removes them.\n";

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *info, void *context)
{
	struct flowsig_daemon *daemon = context;
	struct flowsig_runtime runtime;
	struct flowsig_error error = { "the module or nftables refused it; see the daemon's log" };
	int err;

	if (daemon->started)
		sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64,
			   (u64)(flowsig_clock_ns(CLOCK_MONOTONIC) / NSEC_PER_USEC));
	err = flowsig_runtime_init(&runtime, daemon->config_path, &error) ?:
	      flowsig_runtime_gather(&runtime, &error);
	if (err)
		flowsig_error("%s", error.text);
	else
		err = flowsig_install_runtime(daemon, &runtime);
	flowsig_runtime_uninit(&runtime);

	if (err) {
		flowsig_status_not_loaded(daemon, error.text);
		flowsig_error("reload failed; the earlier config stays in force");
		if (daemon->started)
			sd_notify(0, "READY=1\nSTATUS=The last reload failed");
	}
	return 0;
}

static int lock_namespace(void)
{
	int lock = flowsig_lock_daemon();

	if (lock == -EWOULDBLOCK)
		flowsig_error("another flowsigd is already running in this network namespace; %s",
			      "send it SIGHUP to reload");
	else if (lock == -EACCES)
		flowsig_error(FLOWSIG_LOCK_DIRECTORY ": " FLOWSIG_NEEDS_PRIVILEGE);
	else if (lock < 0)
		flowsig_error("cannot lock in " FLOWSIG_LOCK_DIRECTORY ": %s", strerror(-lock));
	return lock;
}

static int loop_init(struct flowsig_daemon *daemon)
{
	int err = sd_event_new(&daemon->loop);

	/* With no handler, a signal ends the loop with status 0. */
	if (err >= 0)
		err = sd_event_add_signal(daemon->loop, NULL, SIGTERM, NULL, NULL);
	if (err >= 0)
		err = sd_event_add_signal(daemon->loop, NULL, SIGINT, NULL, NULL);
	if (err >= 0)
		err = sd_event_add_signal(daemon->loop, NULL, SIGHUP, on_reload, daemon);
	if (err >= 0)
		err = sd_event_set_watchdog(daemon->loop, true);
	return err < 0 ? flowsig_fail(err, "cannot start the event loop: %s", strerror(-err)) : 0;
}

static void on_vrf(struct flowsig_daemon *daemon, unsigned int place)
{
	daemon->peers.replies[place] = sd_event_source_unref(daemon->peers.replies[place]);
	flowsig_time_server_reopen(daemon, place);
}

static int run(struct flowsig_daemon *daemon)
{
	int status = FLOWSIG_EXIT_USAGE, lock;
	struct flowsig_runtime runtime;
	struct flowsig_error error;
	bool ran = false;

	if (flowsig_runtime_init(&runtime, daemon->config_path, &error)) {
		flowsig_error("%s", error.text);
		flowsig_guard_close(daemon, NULL);
		return status;
	}
	lock = lock_namespace();
	if (lock < 0)
		goto out_runtime;
	if (flowsig_runtime_gather(&runtime, &error)) {
		flowsig_error("%s", error.text);
		goto out_loop;
	}
	flowsig_cert_store_init(&daemon->certificates);
	if (loop_init(daemon) || flowsig_status_init(daemon) ||
	    flowsig_services_init(daemon, flowsig_signers_renew))
		goto out_loop;
	if (flowsig_vrfs_init(daemon, on_vrf) || flowsig_announcements_init(daemon))
		goto out_services;
	if (flowsig_evolver_init(daemon, flowsig_signers_run))
		goto out_announcements;
	if (flowsig_signers_init(daemon))
		goto out_evolver;
	if (flowsig_install_init(daemon))
		goto out_signers;

	if (!flowsig_install_runtime(daemon, &runtime)) {
		ran = true;
		status = sd_event_loop(daemon->loop);
		if (status < 0)
			status = flowsig_fail(FLOWSIG_EXIT_USAGE, "the event loop failed: %s",
					      strerror(-status));
		sd_notify(0, "STOPPING=1");
	}

	flowsig_install_uninit(daemon);
out_signers:
	flowsig_signers_uninit(daemon);
out_evolver:
	flowsig_evolver_uninit(&daemon->evolver);
out_announcements:
	flowsig_announcements_uninit(daemon);
	flowsig_peers_uninit(&daemon->peers);
out_services:
	flowsig_vrfs_uninit(&daemon->vrfs);
	flowsig_services_uninit(&daemon->services);
out_loop:
	flowsig_status_uninit(daemon);
	flowsig_cert_store_uninit(&daemon->certificates);
	sd_event_unref(daemon->loop);
	flowsig_unlock(lock);
out_runtime:
	if (!ran && lock != -EWOULDBLOCK)
		flowsig_guard_close(daemon, &runtime.config.flows);
	flowsig_runtime_uninit(&daemon->runtime);
	flowsig_runtime_uninit(&runtime);
	return status;
}

/* The loop reads these signals from a descriptor, and the key thread inherits the mask. */
static void block_signals(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGPIPE, SIG_IGN);
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "state", required_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{}
	};
	static struct flowsig_daemon daemon = {
		.config_path = FLOWSIG_DEFAULT_CONFIG,
		.evolver.state = FLOWSIG_DEFAULT_STATE,
	};
	int option, status;

	while ((option = getopt_long(argc, argv, "c:hV", options, NULL)) != -1) {
		switch (option) {
		case 'c':
			daemon.config_path = optarg;
			break;
		case 's':
			daemon.evolver.state = optarg;
			break;
		case 'h':
			fputs(usage, stdout);
			return 0;
		case 'V':
			puts("flowsigd " FLOWSIG_VERSION);
			return 0;
		default:
			return flowsig_fail(FLOWSIG_EXIT_USAGE, "see 'flowsigd --help'");
		}
	}
	if (optind < argc)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "unexpected '%s'; see 'flowsigd --help'",
				    argv[optind]);

	flowsig_log_detect_journal();
	block_signals();
	/* A core dump would put keys on a disk. */
	prctl(PR_SET_DUMPABLE, 0);
	if (sodium_init() < 0)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "cannot start libsodium");

	status = run(&daemon);
	/* exit() would tear libcrypto down under a thread that is still making a key. */
	if (daemon.keygen.busy || daemon.evolver.busy)
		_exit(status);
	return status;
}

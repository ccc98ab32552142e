// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps a receiver closed when the daemon cannot start. The mistake may be in the very line
 * that names a group, so each config that runs leaves a copy of what it guards.
 */
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lock.h"
#include "config/salvage.h"
#include "daemon/daemon.h"

#define NAME_BYTES 8

int flowsig_guard_write(const struct flowsig_flows *flows, u32 mark_mask)
{
	int err = flowsig_nft_apply(flows->at, flows->count, mark_mask);

	if (err)
		flowsig_error("cannot write the nft table: %s",
			      err == -EPERM ? FLOWSIG_NEEDS_PRIVILEGE : strerror(-err));
	return err;
}

/* Links are not followed: the name must stay the same once the config is gone. */
static void hash_components(crypto_hash_sha256_state *hash, const char *path)
{
	while (*path) {
		size_t len = strcspn(path, "/");

		if (len > 1 || (len && *path != '.')) {
			crypto_hash_sha256_update(hash, (const u8 *)"/", 1);
			crypto_hash_sha256_update(hash, (const u8 *)path, len);
		}
		path += len ?: 1;
	}
}

/* Daemons may share a state directory, so the copy is named after the config's absolute path. */
static int copy_path(char path[PATH_MAX], const struct flowsig_daemon *daemon)
{
	u8 digest[crypto_hash_sha256_BYTES];
	crypto_hash_sha256_state hash;

	crypto_hash_sha256_init(&hash);
	if (*daemon->config_path != '/') {
		if (!getcwd(path, PATH_MAX))
			return -errno;
		hash_components(&hash, path);
	}
	hash_components(&hash, daemon->config_path);
	crypto_hash_sha256_final(&hash, digest);
	if (snprintf(path, PATH_MAX, "%s/%s.guard", daemon->evolver.state,
		     flowsig_hex_text(digest, NAME_BYTES).s) >= PATH_MAX)
		return -ENAMETOOLONG;
	return 0;
}

static bool copy_holds(const char *path, const char *text, size_t len)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	char *found;
	bool same;

	if (fd < 0)
		return false;
	found = malloc(len + 1);
	same = found && read(fd, found, len + 1) == (ssize_t)len && !memcmp(found, text, len);
	free(found);
	close(fd);
	return same;
}

static int copy_write(const struct flowsig_daemon *daemon, const char *text, size_t len)
{
	char path[PATH_MAX];
	int err = copy_path(path, daemon);

	if (err)
		return err;
	/* A read-only file system refuses to unlink even what is not there. */
	if (!len)
		return !access(path, F_OK) && unlink(path) ? -errno : 0;
	if (copy_holds(path, text, len))
		return 0;
	if (mkdir(daemon->evolver.state, 0700) && errno != EEXIST)
		return -errno;
	return flowsig_file_publish(path, text, len, true);
}

void flowsig_guard_remember(const struct flowsig_daemon *daemon)
{
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);
	int err = -ENOMEM;

	if (out) {
		bool failed;

		flowsig_salvage_print(&daemon->runtime.config.flows, out);
		failed = ferror(out);
		if (!fclose(out) && !failed)
			err = copy_write(daemon, text, len);
	}
	free(text);
	if (err)
		flowsig_warn("cannot record the guarded groups in %s: %s; %s",
			     daemon->evolver.state, strerror(-err),
			     "a start with a broken config may leave some open");
}

/* Flows that an earlier daemon left go on working, and the table that they have must stay. */
static bool module_is_idle(u32 *mark_mask)
{
	struct flowsig_module module;
	struct flowsig_flows flows = {};
	struct flowsig_info info;
	bool idle;
	int err;

	if (flowsig_module_init(&module))
		return false;
	err = flowsig_module_find(&module) ?: flowsig_module_get_info(&module, &info) ?:
	      flowsig_module_get_flows(&module, &flows);
	*mark_mask = err ? FLOWSIG_DEFAULT_MARK_MASK : info.mark_mask;
	/* A module of another version cannot be asked. */
	idle = err ? err == -ENOPKG || (err == -EPROTO && !flowsig_nft_exists()) : !flows.count;
	flowsig_flows_uninit(&flows);
	flowsig_module_uninit(&module);
	return idle;
}

static int guard_write(const struct flowsig_flows *flows, u32 mark_mask, const char *whose)
{
	bool enforces = false;
	int err;

	for (size_t i = 0; i < flows->count; i++) {
		/* A mark outside the mask may be why the start failed. */
		mark_mask |= flows->at[i].mark;
		enforces |= flowsig_flow_enforces(&flows->at[i]);
	}
	err = flowsig_guard_write(flows, mark_mask);
	if (!err && enforces)
		flowsig_warn("until then, the nft guard drops what %s", whose);
	return err;
}

/* Flows that are only @guessed at may be fewer than those of a table that stands. */
static void guard_install(const struct flowsig_flows *all, const struct flowsig_flows *earlier,
			  bool guessed)
{
	int daemon_lock = flowsig_lock_daemon(), lock;
	u32 mark_mask;

	/* Any other trouble with the lock is no reason to stay open. */
	if (daemon_lock == -EWOULDBLOCK || daemon_lock == -EACCES)
		return;
	lock = flowsig_lock_changes();
	if (module_is_idle(&mark_mask) && !(guessed && flowsig_nft_exists())) {
		const char *whose = earlier->count ?
			"this config, or the last one that ran, would enforce" :
			"this config would enforce, as far as it can be read";

		/* The earlier flows have fitted a table before. */
		if ((!all->count || guard_write(all, mark_mask, whose)) && earlier->count)
			guard_write(earlier, mark_mask, "the last config that ran would enforce");
	}
	flowsig_unlock(lock);
	flowsig_unlock(daemon_lock);
}

void flowsig_guard_close(const struct flowsig_daemon *daemon, const struct flowsig_flows *parsed)
{
	struct flowsig_flows salvaged = {}, earlier = {}, all = {};
	char path[PATH_MAX];
	int err;

	if (!parsed && flowsig_salvage_load(&salvaged, daemon->config_path) == -E2BIG)
		flowsig_warn("%s has too many flows or groups to guard them all",
			     daemon->config_path);
	err = copy_path(path, daemon) ?: flowsig_salvage_load(&earlier, path);
	/* Without privilege the state directory is closed, and there is nothing to be done. */
	if (err && err != -ENOENT && err != -EACCES)
		flowsig_warn("cannot read the last config's groups in %s: %s",
			     daemon->evolver.state, strerror(-err));

	if (flowsig_salvage_merge(&all, parsed ?: &salvaged, parsed, &earlier)) {
		flowsig_error("out of memory");
		flowsig_flows_uninit(&all);
	}
	if (all.count || earlier.count)
		guard_install(&all, &earlier, !parsed && !earlier.count);
	flowsig_flows_uninit(&all);
	flowsig_flows_uninit(&earlier);
	flowsig_flows_uninit(&salvaged);
}

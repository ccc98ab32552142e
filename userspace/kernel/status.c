// SPDX-License-Identifier: GPL-2.0
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lock.h"
#include "kernel/status.h"
#include "version.h"

#define NAME "status"

int flowsig_status_publish(json_t *status)
{
	char path[FLOWSIG_RUN_PATH_LEN], *text = NULL;
	int err;

	if (!json_object_set_new(status, "version", json_string(FLOWSIG_VERSION)))
		text = json_dumps(status, JSON_COMPACT);
	err = text ? flowsig_run_path(path, NAME) ?:
		     flowsig_file_publish(path, text, strlen(text), true) :
		     -ENOMEM;
	free(text);
	json_decref(status);
	return err;
}

void flowsig_status_withdraw(void)
{
	char path[FLOWSIG_RUN_PATH_LEN];

	if (!flowsig_run_path(path, NAME))
		unlink(path);
}

json_t *flowsig_status_read(void)
{
	char path[FLOWSIG_RUN_PATH_LEN];
	json_t *status = flowsig_run_path(path, NAME) ? NULL : json_load_file(path, 0, NULL);

	if (!strcmp(json_string_value(json_object_get(status, "version")) ?: "", FLOWSIG_VERSION))
		return status;
	json_decref(status);
	return NULL;
}

static ssize_t hash_write(void *hash, const char *bytes, size_t len)
{
	crypto_generichash_update(hash, (const u8 *)bytes, len);
	return len;
}

static void put_files(const struct flowsig_files *files, FILE *out)
{
	for (size_t i = 0; i < files->count; i++)
		fwrite(files->at[i].credential.bytes, 1, files->at[i].credential.len, out);
}

struct flowsig_text flowsig_section_digest(const struct flowsig_config *config, size_t index,
					   const struct flowsig_pubkey *identity)
{
	const struct flowsig_flow *flow = &config->flows.at[index];
	u8 digest[crypto_generichash_BYTES_MIN];
	crypto_generichash_state hash;
	FILE *out = fopencookie(&hash, "w", (cookie_io_functions_t){ .write = hash_write });

	if (!out)
		return (struct flowsig_text){};
	crypto_generichash_init(&hash, NULL, 0, sizeof(digest));
	flowsig_config_print(config, index, out);
	for (size_t i = 0; i < flow->trust_count; i++)
		fwrite(&flow->trust[i], sizeof(*flow->trust), 1, out);
	for (size_t i = 0; i < flow->authority_count; i++)
		fwrite(&flow->authorities[i], sizeof(*flow->authorities), 1, out);
	put_files(&config->sections[index].certificates, out);
	put_files(&config->sections[index].lists, out);
	if (identity)
		fwrite(identity->fingerprint, sizeof(identity->fingerprint), 1, out);
	fclose(out);
	crypto_generichash_final(&hash, digest, sizeof(digest));
	return flowsig_hex_text(digest, sizeof(digest));
}

json_t *flowsig_json_bytes(const void *bytes, size_t len)
{
	char *hex = malloc(2 * len + 1);
	json_t *value = hex ? json_string(sodium_bin2hex(hex, 2 * len + 1, bytes, len)) : NULL;

	free(hex);
	return value;
}

char *flowsig_json_get_bytes(const json_t *value, size_t *len)
{
	size_t hex_len = json_string_length(value);
	char *bytes = json_is_string(value) ? calloc(1, hex_len / 2 + 1) : NULL;

	if (bytes && !sodium_hex2bin((u8 *)bytes, hex_len / 2, json_string_value(value), hex_len,
				     NULL, len, NULL))
		return bytes;
	free(bytes);
	return NULL;
}

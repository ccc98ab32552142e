// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>

#include "base/file.h"
#include "proto/authority/file.h"

#define MAX_TEXT (256 << 10)

static int bytes_check(struct flowsig_credential *credential, bool is_list,
		       struct flowsig_error *error)
{
	struct flowsig_certificate *certificate = &credential->certificate;
	const u8 *message = credential->bytes + FLOWSIG_LENGTH_LEN;
	size_t len = credential->len - FLOWSIG_LENGTH_LEN;
	int err = -EBADMSG;

	if (credential->len > FLOWSIG_LENGTH_LEN + FLOWSIG_BODY_AT &&
	    message[FLOWSIG_BODY_AT] > FLOWSIG_CREDENTIAL_VERSION)
		return flowsig_error_set(error, -EPROTO, "it is from a newer flowsig, or damaged");
	if (is_list)
		err = flowsig_list_read(&credential->list, credential->bytes, credential->len);
	else if (credential->len > FLOWSIG_LENGTH_LEN &&
		 get_unaligned_be16(credential->bytes) == len &&
		 flowsig_certificate_parse(certificate, message, len) &&
		 flowsig_certificate_verify(certificate))
		err = 0;
	if (err == -ENOMEM)
		return flowsig_error_set(error, err, "out of memory");
	return err ? flowsig_error_set(error, err,
				       "it has been altered or damaged since it was signed") :
		     0;
}

static int label_check(const char *label, enum flowsig_wanted wanted, struct flowsig_error *error)
{
	bool is_list = !strcmp(label, FLOWSIG_LIST_LABEL);

	if (!is_list && strcmp(label, FLOWSIG_CERTIFICATE_LABEL))
		return flowsig_error_set(error, -EINVAL,
					 "it holds a " FLOWSIG_QUOTED ", which 'flowsig certify' and 'revoke' do not make",
					 label);
	if (is_list && wanted == FLOWSIG_WANT_CERTIFICATE)
		return flowsig_error_set(error, -EINVAL,
					 "it is a revocation list, not a certificate");
	if (!is_list && wanted == FLOWSIG_WANT_LIST)
		return flowsig_error_set(error, -EINVAL,
					 "it is a certificate, not a revocation list");
	return 0;
}

int flowsig_credential_parse(struct flowsig_credential *credential, const char *text, size_t len,
			     enum flowsig_wanted wanted, struct flowsig_error *error)
{
	BIO *in = BIO_new_mem_buf(text, min_t(size_t, len, MAX_TEXT));
	const char *first = memmem(text, len, "-----BEGIN", strlen("-----BEGIN"));
	char *label = NULL, *header = NULL;
	long bytes_len = 0;
	int err;

	*credential = (struct flowsig_credential){};
	ERR_set_mark();
	if (!in)
		err = flowsig_error_set(error, -ENOMEM, "out of memory");
	else if (!len)
		err = flowsig_error_set(error, -EINVAL, "it is empty");
	else if (!first)
		err = flowsig_error_set(error, -EINVAL,
					"it has no line '-----BEGIN FLOWSIG ...' in ASCII or UTF-8");
	else if (memmem(first + 1, text + len - first - 1, "-----BEGIN", strlen("-----BEGIN")))
		err = flowsig_error_set(error, -EINVAL,
					"it holds several; give each a file of its own");
	else if (!PEM_read_bio(in, &label, &header, &credential->bytes, &bytes_len))
		err = flowsig_error_set(error, -EINVAL,
					"it is cut short, or its lines have been indented or joined");
	else
		err = label_check(label, wanted, error);
	ERR_pop_to_mark();
	credential->len = bytes_len;
	if (!err)
		err = bytes_check(credential, !strcmp(label, FLOWSIG_LIST_LABEL), error);
	BIO_free(in);
	OPENSSL_free(label);
	OPENSSL_free(header);
	if (err)
		flowsig_credential_uninit(credential);
	return err;
}

int flowsig_credential_load(struct flowsig_credential *credential, const char *path,
			    enum flowsig_wanted wanted, struct flowsig_error *error)
{
	char *text = NULL;
	FILE *file;
	size_t len;
	int err;

	*credential = (struct flowsig_credential){};
	err = flowsig_file_open(&file, path, error);
	if (err)
		return err;
	text = malloc(MAX_TEXT);
	len = text ? fread(text, 1, MAX_TEXT, file) : 0;
	if (!text || ferror(file))
		err = flowsig_error_set(error, -EIO, "cannot read it: %m");
	else if (len == MAX_TEXT)
		err = flowsig_error_set(error, -EFBIG,
					"it is too long for a certificate or a list");
	else
		err = flowsig_credential_parse(credential, text, len, wanted, error);
	free(text);
	fclose(file);
	return err ? flowsig_error_wrap(error, err, "%s", path) : 0;
}

void flowsig_credential_uninit(struct flowsig_credential *credential)
{
	OPENSSL_free(credential->bytes);
	free(credential->list);
	*credential = (struct flowsig_credential){};
}

char *flowsig_pem_text(const char *label, const u8 *bytes, size_t len)
{
	BIO *out = BIO_new(BIO_s_mem());
	char *text = NULL;

	if (out && PEM_write_bio(out, label, "", bytes, len)) {
		len = BIO_get_mem_data(out, &text);
		text = strndup(text, len);
	}
	BIO_free(out);
	return text;
}

char *flowsig_list_text(const struct flowsig_list *list)
{
	u8 *bytes = malloc(FLOWSIG_MAX_LIST_LEN);
	char *text;

	if (!bytes)
		return NULL;
	text = flowsig_pem_text(FLOWSIG_LIST_LABEL, bytes, flowsig_list_write(bytes, list));
	free(bytes);
	return text;
}

/* Finding one image in an OCI layout, or in what `docker save` writes. */
#pragma once

#include "rootfs/image/import.h"
#include "util/json.h"

#define OCI_JSON_MAX (16 * MIB)

/* The files of one image, by their paths in the archive. */
typedef struct {
    char *config;
    Strings layers;
} OciImage;

/* Sets `import->name`. */
bool oci_choose(MemTree *files, Import *import, OciImage *chosen, Error *error);
void oci_image_free(OciImage *image);

/* Also gives the digest that the path names, which the caller frees, or nullptr. */
const Node *oci_find(MemTree *files, const char *path, char **digest, Error *error);
cJSON *oci_read_json(MemTree *files, const char *path, Error *error);
/* What OCI calls this machine's processor. */
const char *oci_architecture(void);

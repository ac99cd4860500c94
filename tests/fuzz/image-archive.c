/* An archive, from its bytes to an image in a store: nothing may land outside, whatever names and
 * links it has, and the image holds nothing that the store must not. */
#include "jail.h"
#include "rootfs/image/import.h"
#include "rootfs/image/unpack/unpack.h"
#include "rootfs/image/unpacker.h"
#include "util/files.h"

#define TAR_BLOCK 512
#define TAR_CHECKSUM 148
#define TAR_MAGIC 257
#define UNPACKED_MAX ((size_t)1 << 20)

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
bool __wrap_read_program(const Program *program, int input, StreamReader read, void *context,
                         Error *error);
bool __wrap_store_size_check(const char *path, Error *error);

/* trialbox-unpack, within this process so that the fuzzer sees into it. */
bool __wrap_read_program(const Program *program, int input, StreamReader read, void *context,
                         Error *error) {
    static char unpacked[UNPACKED_MAX];
    FILE *real = stdout;
    REQUIRE(dup2(input, STDIN_FILENO) == STDIN_FILENO);
    stdout = fmemopen(unpacked, sizeof unpacked, "w");
    bool ok = unpack_image(program->argv + 2, error) && fflush(stdout) == 0;
    size_t length = ok ? (size_t)ftell(stdout) : 0;
    fclose(stdout);
    stdout = real;
    AUTO_FCLOSE FILE *stream = length ? fmemopen(unpacked, length, "r") : nullptr;
    return ok && (!stream || read(stream, context, error));
}

/* The jail has no policy. */
bool __wrap_store_size_check(const char *path, Error *error) {
    (void)path, (void)error;
    return true;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Else nearly every change to a header would be refused at once. */
static void mend_checksums(char *tar, size_t size) {
    for (char *header = tar; header + TAR_BLOCK <= tar + size; header += TAR_BLOCK) {
        unsigned sum = 0;
        if (memcmp(header + TAR_MAGIC, "ustar", 5) != 0)
            continue;
        memset(header + TAR_CHECKSUM, ' ', 8);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += (unsigned char)header[i];
        snprintf(header + TAR_CHECKSUM, 7, "%06o", sum);
    }
}

static bool check_stored(WalkEntry *visit, void *unused, Error *error) {
    (void)unused, (void)error;
    REQUIRE(!visit->entry.set_id && visit->status.st_uid == getuid());
    return true;
}

static void import_archive(void) {
    Error error;
    AUTO_STORE store = {};
    AUTO_IMAGE image = {};
    Import import = {};
    REQUIRE(store_open_path("/in", &store, &error));
    if (image_import(&store, "/in/archive", &import, &image, &error))
        REQUIRE(tree_walk(store.folder, "layers", "", check_stored, nullptr, &error));
    free(import.name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Error error;
    AUTO_BUFFER tar = {};
    if (!size)
        return 0;
    buffer_add(&tar, data, size);
    mend_checksums(tar.data, size);
    jail_visit();
    REQUIRE(file_replace("/in/archive", tar.data, size, &error));
    import_archive();
    jail_leave();
    return 0;
}

/* Build tool: writes the sparse image named by its argument in the form that helper/scratch.c
 * reads. A packed template survives `install`, tar and dpkg, which would fill in a sparse file's
 * holes. */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define BLOCK 4096

static void pack_block(int image, off_t offset) {
    static const char zero[BLOCK];
    struct {
        uint64_t offset;
        char data[BLOCK];
    } block = {.offset = (uint64_t)offset};
    if (pread(image, block.data, BLOCK, offset) != BLOCK)
        err(1, "read");
    if (memcmp(block.data, zero, BLOCK) != 0 && fwrite(&block, sizeof block, 1, stdout) != 1)
        err(1, "write");
}

int main(int argc, char **argv) {
    int image = argc == 2 ? open(argv[1], O_RDONLY) : -1;
    if (image < 0)
        errx(1, "usage: pack-template IMAGE >TEMPLATE");
    for (off_t offset = BLOCK; (offset = lseek(image, offset, SEEK_DATA)) >= 0; offset += BLOCK)
        pack_block(image, offset);
    /* The superblock comes last, so that a device which is only partly filled can't be mounted. */
    pack_block(image, 0);
    return fflush(stdout) != 0;
}

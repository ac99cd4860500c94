/* Whole files, folders and paths. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* These two set errno. */
bool write_all(int fd, const void *data, size_t length);
bool read_exactly(int fd, void *data, size_t length);

/* openat2(2), with its RESOLVE_ flags. A new file gets the mode 644. Sets errno. */
int open_resolving(int folder, const char *path, int flags, uint64_t resolve);
/* Opens a path that stays beneath `folder` and leads through no link. Sets errno. */
int open_beneath(int folder, const char *path, int flags);

/* Moves a range to the next part of the file that is no hole, after the range's end. False if
 * there is none, when errno is ENXIO, or if that can't be told. */
bool file_next_data(int fd, off_t *start, off_t *end);

/* Both append to `out`. More than `size_max` bytes is an error. */
bool file_read(const char *path, size_t size_max, Buffer *out, Error *error);
bool file_read_descriptor(int fd, size_t size_max, Buffer *out, Error *error);
/* Readers see the old contents or the new, also after a crash. */
bool file_replace(const char *path, const void *data, size_t length, Error *error);
/* The same, for contents that are written to a stream. */
typedef bool (*FileWriter)(FILE *out, void *context, Error *error);
bool file_replace_with(const char *path, FileWriter write, void *context, Error *error);
/* The new file that this thread is writing for that, or nullptr. It is for interrupt.h. */
extern _Thread_local const char *_Atomic file_draft;

bool folder_make_all(const char *path, mode_t mode, Error *error);
/* Whether the folder `name` in `parent` has an entry `inner`, which may be a link to nowhere. */
bool folder_has(int parent, const char *name, const char *inner);
/* The sorted names in a folder. */
bool folder_list(int folder, Strings *names, Error *error);
/* Removes a file or tree, whatever its modes. Follows no link. A missing one is no error. */
bool remove_tree(int folder, const char *name, Error *error);

/* These return text that the caller frees. */
char *path_join(const char *folder, const char *path); /* `path` itself if that is absolute */
char *path_parent(const char *path);
/* Drops ".", doubled and final slashes. "" stands for the folder itself. nullptr if it holds "..".
 */
char *path_clean(const char *path);
const char *path_name(const char *path);
/* What follows `folder/` in `path`: "" if they are the same, nullptr if it lies elsewhere. */
const char *path_within(const char *path, const char *folder);

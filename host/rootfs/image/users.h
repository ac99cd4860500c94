/* The accounts of an image. */
#pragma once

#include "rootfs/image/memtree.h"

#define IMAGE_ID_COUNT 65536
#define ACCOUNTS_SIZE_MAX ((size_t)16 << 20) /* of /etc/passwd, and of /etc/group */

typedef struct {
    uint32_t uid, gid;
    uint32_t groups[32]; /* those that list it as a member, unless a group was asked for */
    size_t group_count;
    char name[256], home[PATH_MAX]; /* "" and "/" for a number with no account */
    bool has_group;                 /* a group was asked for */
} ImageUser;

/* `wanted` is USER or USER:GROUP, by names or numbers. nullptr is root. */
bool user_find(const char *passwd, const char *group, const char *wanted, ImageUser *user,
               Error *error); /* in the texts of those files */
bool memtree_find_user(MemTree *memtree, const char *wanted, ImageUser *user, Error *error);

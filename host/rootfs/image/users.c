#include "rootfs/image/users.h"

#include "units.h"
#include "util/files.h"

enum { NAME, PASSWORD, ID, GROUP_ID, MEMBERS = GROUP_ID, COMMENT, HOME, FIELD_COUNT };

static bool parse_id(const char *text, uint32_t *id) {
    uint64_t number;
    if (!parse_count(text, &number) || number >= IMAGE_ID_COUNT)
        return false;
    *id = (uint32_t)number;
    return true;
}

/* Cuts the next line that has an id into fields. Those that it lacks are "". */
static bool next_line(char **rest, const char *fields[FIELD_COUNT], uint32_t *id) {
    while (*rest) {
        char *line = strsep(rest, "\n");
        for (size_t i = 0; i < FIELD_COUNT; i++)
            fields[i] = line ? strsep(&line, ":") : "";
        if (parse_id(fields[ID], id))
            return true;
    }
    return false;
}

static bool find_account(const char *passwd, const char *wanted, ImageUser *user) {
    AUTO_FREE char *copy = copy_text(passwd);
    const char *fields[FIELD_COUNT];
    bool by_number = parse_id(wanted, &user->uid);
    uint32_t id;
    for (char *rest = copy; next_line(&rest, fields, &id);) {
        if (by_number ? id != user->uid : !same_text(fields[NAME], wanted))
            continue;
        user->uid = id;
        snprintf(user->name, sizeof user->name, "%s", fields[NAME]);
        snprintf(user->home, sizeof user->home, "%s", *fields[HOME] ? fields[HOME] : "/");
        return parse_id(fields[GROUP_ID], &user->gid);
    }
    return by_number || same_text(wanted, "root");
}

static bool find_group(const char *group, const char *wanted, uint32_t *gid) {
    AUTO_FREE char *copy = copy_text(group);
    const char *fields[FIELD_COUNT];
    if (parse_id(wanted, gid))
        return true;
    for (char *rest = copy; next_line(&rest, fields, gid);)
        if (same_text(fields[NAME], wanted))
            return true;
    *gid = 0;
    return same_text(wanted, "root");
}

static void add_memberships(const char *group, ImageUser *user) {
    AUTO_FREE char *copy = copy_text(group);
    AUTO_FREE char *name = format_text(",%s,", user->name);
    const char *fields[FIELD_COUNT];
    uint32_t id;
    for (char *rest = copy; *user->name && next_line(&rest, fields, &id);) {
        AUTO_FREE char *members = format_text(",%s,", fields[MEMBERS]);
        if (strstr(members, name) && user->group_count < LENGTH(user->groups))
            user->groups[user->group_count++] = id;
    }
}

bool user_find(const char *passwd, const char *group, const char *wanted, ImageUser *user,
               Error *error) {
    AUTO_FREE char *copy = copy_text(wanted ? wanted : "");
    char *group_name = copy;
    const char *name = strsep(&group_name, ":");
    group_name = group_name ? group_name : "";
    *user = (ImageUser){.home = "/", .has_group = *group_name};
    if (!find_account(passwd, *name ? name : "0", user))
        return fail(error, "the image has no user \"%s\" with ids below %d", name, IMAGE_ID_COUNT);
    if (!user->has_group)
        add_memberships(group, user);
    return !user->has_group || find_group(group, group_name, &user->gid) ||
           fail(error, "the image has no group \"%s\" with an id below %d", group_name,
                IMAGE_ID_COUNT);
}

static bool read_if_there(MemTree *memtree, const char *path, Buffer *out, Error *error) {
    const Node *node = memtree_find(memtree, path, true);
    if (!node || node->kind != ENTRY_FILE)
        return true;
    AUTO_CLOSE int fd = node_open(node, error);
    return fd >= 0 && (file_read_descriptor(fd, ACCOUNTS_SIZE_MAX, out, error) ||
                       fail_within(error, "%s", path));
}

bool memtree_find_user(MemTree *memtree, const char *wanted, ImageUser *user, Error *error) {
    AUTO_BUFFER passwd = {};
    AUTO_BUFFER group = {};
    return read_if_there(memtree, "etc/passwd", &passwd, error) &&
           read_if_there(memtree, "etc/group", &group, error) &&
           user_find(buffer_text(&passwd), buffer_text(&group), wanted, user, error);
}

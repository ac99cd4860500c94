#include "gateway/spending.h"

#include "util/files.h"

#define ID_LETTERS "0123456789abcdef"

static bool parse(const char *entry, Spent *spent) {
    double *const amounts[] = {&spent->calls, &spent->tokens, &spent->cost};
    char *at = (char *)entry + strspn(entry, ID_LETTERS);
    for (size_t i = 0; i < LENGTH(amounts); i++)
        if (*at != ',' || (*amounts[i] = strtod(at + 1, &at)) < 0)
            return false;
    return !*at && !strchr(entry, '/');
}

static bool same_gateway(const char *a, const char *b) {
    size_t length = strcspn(a, ",");
    return length == strcspn(b, ",") && strncmp(a, b, length) == 0;
}

static bool is_later(const char *a, const char *b) {
    Spent first = {}, second = {};
    return parse(a, &first) && parse(b, &second) &&
           first.calls + first.tokens > second.calls + second.tokens;
}

bool spending_read(const char *run_folder, Strings *entries, Error *error) {
    AUTO_FREE char *path = path_join(run_folder, "spent");
    AUTO_CLOSE int folder = open(path, FOLDER_FLAGS);
    if (folder < 0)
        return errno == ENOENT || fail_errno(error, "%s", path);
    AUTO_STRINGS all = *entries;
    *entries = (Strings){};
    if (!folder_list(folder, &all, error))
        return fail_within(error, "%s", path);
    for (size_t i = 0; i < all.count; i++) {
        char **last = entries->count ? &entries->items[entries->count - 1] : nullptr;
        if (!parse(all.items[i], &(Spent){}))
            continue;
        if (!last || !same_gateway(*last, all.items[i])) {
            strings_add(entries, all.items[i]);
        } else if (is_later(all.items[i], *last)) {
            free(*last);
            *last = copy_text(all.items[i]);
        }
    }
    return true;
}

Spent spending_sum(const Strings *entries, const char *except) {
    Spent sum = {}, one;
    for (size_t i = 0; i < entries->count; i++)
        if (parse(entries->items[i], &one) && !(except && same_gateway(except, entries->items[i])))
            sum = (Spent){sum.calls + one.calls, sum.tokens + one.tokens, sum.cost + one.cost};
    return sum;
}

char *spending_entry(const char *gateway_id, const Spent *spent) {
    return format_text("%s,%.15g,%.15g,%.12g", gateway_id, spent->calls, spent->tokens,
                       spent->cost);
}

bool spending_write(const char *run_folder, const char *earlier, const char *entry, Error *error) {
    AUTO_FREE char *folder = path_join(run_folder, "spent");
    AUTO_FREE char *from = earlier ? path_join(folder, earlier) : nullptr;
    AUTO_FREE char *to = path_join(folder, entry);
    if (from && rename(from, to) == 0)
        return true;
    mkdir(folder, 0777);
    AUTO_CLOSE int fd = open(to, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    return fd >= 0 || fail_errno(error, "can't record the run's spending in %s", folder);
}

bool spending_adopt(const char *run_folder, const cJSON *entries, Error *error) {
    AUTO_STRINGS known = {};
    if (!spending_read(run_folder, &known, error))
        return false;
    JSON_EACH (entry, entries) {
        const char *earlier = nullptr;
        if (!cJSON_IsString(entry) || !parse(entry->valuestring, &(Spent){}))
            return fail(error, "its account of the run's spending is damaged");
        for (size_t i = 0; i < known.count && !earlier; i++)
            earlier = same_gateway(known.items[i], entry->valuestring) ? known.items[i] : nullptr;
        if ((!earlier || is_later(entry->valuestring, earlier)) &&
            !spending_write(run_folder, earlier, entry->valuestring, error))
            return false;
    }
    return true;
}

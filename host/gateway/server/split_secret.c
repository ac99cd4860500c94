#include "gateway/server/split_secret.h"

#include "util/redact.h"

/* Many texts end as a key starts, say with "s". To hold those back would stall ordinary streams. */
#define HELD_LENGTH_MIN 4

typedef struct {
    SplitSecrets *split;
    const Strings *redactions;
    char *body;
    Span event, name;
    uint64_t indexes;
} Scan;

/* Of the numbers under "index", "output_index", "contentBlockIndex" and the like. */
static uint64_t hash_indexes(const char *at, const char *end) {
    static const char ending[] = "ndex\":";
    uint64_t hash = 0;
    while ((at = memmem(at, (size_t)(end - at), ending, strlen(ending)))) {
        at += strlen(ending);
        hash = hash * 1021 + strtoull(at, nullptr, 10);
    }
    return hash;
}

/* The start that the scan's present string adds to, or nullptr. */
static SecretStart *find_start(const Scan *scan) {
    for (size_t i = 0; i < LENGTH(scan->split->starts); i++) {
        SecretStart *start = &scan->split->starts[i];
        if (start->length && start->indexes == scan->indexes &&
            start->name.length == scan->name.length &&
            !memcmp(scan->body + start->name.start, scan->body + scan->name.start,
                    scan->name.length))
            return start;
    }
    return nullptr;
}

static SecretStart *replace_shortest(const Scan *scan) {
    SecretStart *shortest = scan->split->starts;
    for (size_t i = 1; i < LENGTH(scan->split->starts); i++)
        if (scan->split->starts[i].length < shortest->length)
            shortest = &scan->split->starts[i];
    free(shortest->pieces);
    *shortest = (SecretStart){.name = scan->name, .indexes = scan->indexes};
    return shortest;
}

static void keep_last_bytes(SecretStart *start, size_t length) {
    size_t first = start->count;
    for (size_t left = start->length = length; left;) {
        Span *piece = &start->pieces[--first];
        size_t kept = smaller(piece->length, left);
        *piece = (Span){piece->start + piece->length - kept, kept};
        left -= kept;
    }
    start->count -= first;
    memmove(start->pieces, start->pieces + first, start->count * sizeof(Span));
}

static bool take_piece(const Scan *scan, Span piece) {
    SecretStart *start = find_start(scan);
    if (!start && !redact_open_end(scan->redactions, scan->body + piece.start, piece.length))
        return false;
    start = start ? start : replace_shortest(scan);
    *APPEND(start->pieces, start->count) = piece;
    AUTO_BUFFER text = {};
    for (size_t i = 0; i < start->count; i++)
        buffer_add(&text, scan->body + start->pieces[i].start, start->pieces[i].length);
    bool found = redact_bytes(scan->redactions, text.data, text.length);
    for (size_t i = 0, at = 0; found && i < start->count; at += start->pieces[i++].length)
        memcpy(scan->body + start->pieces[i].start, text.data + at, start->pieces[i].length);
    size_t length = redact_open_end(scan->redactions, text.data, text.length);
    if (start->length < HELD_LENGTH_MIN || length <= piece.length || start->held_from == SIZE_MAX)
        start->held_from = scan->event.start;
    keep_last_bytes(start, length);
    return found;
}

bool split_secrets_mask(SplitSecrets *split, const Strings *redactions, char *body, Span event) {
    if (!redactions->count || !event.length)
        return false;
    size_t end = event.start + event.length;
    Scan scan = {split, redactions, body, event, {}, hash_indexes(body + event.start, body + end)};
    bool found = false;
    for (size_t at = event.start; at < end; at++) {
        if (body[at] != '"')
            continue;
        size_t first = ++at;
        while (at < end && body[at] != '"')
            at += body[at] == '\\' ? 2 : 1;
        if (at >= end)
            break;
        Span string = {first, at - first};
        if (body[at + 1 + strspn(body + at + 1, " \t")] == ':')
            scan.name = string;
        else if (string.length)
            found |= take_piece(&scan, string);
    }
    return found;
}

size_t split_secrets_held_from(const SplitSecrets *split) {
    size_t first = SIZE_MAX;
    for (size_t i = 0; i < LENGTH(split->starts); i++)
        if (split->starts[i].length >= HELD_LENGTH_MIN)
            first = smaller(first, split->starts[i].held_from);
    return first;
}

void split_secrets_release(SplitSecrets *split, size_t since) {
    for (SecretStart *start = split->starts; start < split->starts + LENGTH(split->starts); start++)
        if (start->count && start->pieces[start->count - 1].start < since)
            start->held_from = SIZE_MAX;
}

void split_secrets_free(SplitSecrets *split) {
    for (size_t i = 0; i < LENGTH(split->starts); i++)
        free(split->starts[i].pieces);
    *split = (SplitSecrets){};
}

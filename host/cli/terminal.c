#include "cli/terminal.h"

#include "util/text.h"

#include <signal.h>
#include <termios.h>

#define ESCAPE '\033'
#define SEQUENCE_MAX 128

void terminal_escape(TerminalFilter *filter, const char *data, size_t length, Buffer *out) {
    Buffer *pending = &filter->pending;
    buffer_add(pending, data, length);
    size_t whole = length ? utf8_whole_length(pending->data, pending->length) : pending->length;
    text_escape(out, pending->data, whole);
    buffer_drop_front(pending, whole);
}

/* Takes an escape sequence. Returns its length, or 0 if it is not complete yet. */
static size_t confine_sequence(TerminalFilter *filter, const char *text, size_t length,
                               Buffer *out) {
    if (length < 2)
        return 0;
    bool control = text[1] == '[';
    size_t end = 1 + control;
    while (end < length && end < SEQUENCE_MAX && text[end] >= ' ' &&
           text[end] < (control ? '@' : '0'))
        end++;
    if (end == length)
        return 0;
    char final = text[end];
    if (end == SEQUENCE_MAX || final < '0' || final == 0x7f)
        return end;
    filter->in_string = end == 1 && strchr("]PX^_k", final);
    if (!filter->in_string && !strchr(control ? "ti" : "\\", final))
        buffer_add(out, text, end + 1);
    return end + 1;
}

void terminal_confine(TerminalFilter *filter, const char *data, size_t length, Buffer *out) {
    Buffer *pending = &filter->pending;
    buffer_add(pending, data, length);
    size_t whole = utf8_whole_length(pending->data, pending->length), i = 0;
    for (size_t size; i < whole; i += size) {
        const char *text = pending->data + i;
        uint32_t code;
        if (*text == ESCAPE) {
            if (!(size = confine_sequence(filter, text, whole - i, out)))
                break;
        } else if (!(size = utf8_decode(text, whole - i, &code))) {
            size = 1;
        } else if (filter->in_string) {
            filter->in_string = code != '\a' && code != '\n';
        } else if (code != 5 && (code < 0x80 || code >= 0xa0)) {
            buffer_add(out, text, size);
        }
    }
    buffer_drop_front(pending, i);
}

static struct termios saved;

/* Flushing drops any answer of the terminal's that the sandbox asked for and did not read. */
void terminal_restore(void) {
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved);
}

static void restore_and_die(int number) {
    terminal_restore();
    raise(number);
}

void terminal_make_raw(void) {
    tcgetattr(STDIN_FILENO, &saved);
    struct sigaction action = {.sa_handler = restore_and_die, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGTERM, &action, nullptr);
    sigaction(SIGINT, &action, nullptr);
    struct termios raw = saved;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

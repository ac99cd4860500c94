#include "util/progress.h"

#include "units.h"
#include "util/blocking.h"
#include "util/fiber.h"
#include "util/log.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define TICK 200
#define TERMINAL_DELAY SECOND
/* In a log, the pause between lines starts as this, and grows with the time taken. */
#define LOG_DELAY (10 * SECOND)
#define LOG_PAUSE_MAX MINUTE
#define LOG_COLUMNS 400
#define ERASE_LINE "\r\033[K"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* These change only under the lock. */
static Progress *innermost;
static bool has_thread, is_hidden, is_drawn, is_child;
static uint64_t last_logged;

/* Memory that is shared with forked children, for the work that has taken one of them longest. Two
 * that write at once spoil no more than a line. */
static struct ChildNews {
    _Atomic uint64_t began, written_at;
    char text[LOG_COLUMNS];
} *news;

bool terminal_redraws(int fd) {
    const char *terminal = getenv("TERM");
    return !log_is_enabled() && isatty(fd) && !(terminal && same_text(terminal, "dumb"));
}

Phrase format_time_left(uint64_t elapsed, uint64_t done, uint64_t left) {
    Phrase phrase = {};
    if (!done || !left)
        return phrase;
    uint64_t seconds = (uint64_t)((double)elapsed * (double)left / (double)done / SECOND) + 1;
    snprintf(phrase.text, sizeof phrase.text, "%.100s left",
             format_duration(seconds * SECOND).text);
    return phrase;
}

static void add_amount(Buffer *line, const char *before, ProgressUnit unit, uint64_t amount) {
    if (unit == PROGRESS_BYTES)
        buffer_printf(line, "%s%s", before, format_size(amount).text);
    else
        buffer_printf(line, "%s%" PRIu64, before, amount);
}

static void describe(const Progress *progress, uint64_t now, Buffer *line) {
    uint64_t done = progress->done, total = progress->total, elapsed = now - progress->began;
    Phrase left = format_time_left(elapsed, done, less_by(total, done));
    buffer_add_text(line, progress->what);
    if (done || total)
        add_amount(line, ": ", progress->unit, done);
    if (total)
        add_amount(line, " / ", progress->unit, total);
    if (*left.text)
        buffer_printf(line, ", %s", left.text);
    else
        buffer_printf(line, ", %s so far", format_duration(elapsed / SECOND * SECOND).text);
}

/* The innermost work that has lasted long enough to be shown, or nullptr. */
static const Progress *find_lasting(uint64_t now) {
    const Progress *progress = innermost;
    while (progress && now < progress->began + TERMINAL_DELAY)
        progress = progress->outer;
    return progress;
}

static void tell_parent(void) {
    uint64_t now = clock_real();
    const Progress *own = find_lasting(now);
    if (!news || !own || (now < news->written_at + SECOND && news->began < own->began))
        return;
    AUTO_BUFFER line = {};
    describe(own, now, &line);
    snprintf(news->text, sizeof news->text, "%s", line.data);
    news->began = own->began;
    news->written_at = now;
}

static void show(void) {
    const Progress *outermost = innermost;
    while (outermost->outer)
        outermost = outermost->outer;
    uint64_t now = clock_real(), elapsed = now - outermost->began;
    bool redraws = terminal_redraws(STDERR_FILENO);
    uint64_t pause = smaller(larger(LOG_DELAY, elapsed / 4), LOG_PAUSE_MAX);
    if (redraws ? elapsed < TERMINAL_DELAY : smaller(elapsed, now - last_logged) < pause)
        return;
    AUTO_BUFFER line = {};
    AUTO_BUFFER safe = {};
    buffer_add_text(&line, "trialbox: ");
    describe(outermost, now, &line);
    const Progress *inner = find_lasting(now);
    if (inner && inner != outermost) {
        buffer_add_text(&line, " · ");
        describe(inner, now, &line);
    } else if (news && now < news->written_at + SECOND) {
        buffer_printf(&line, " · %.*s", LOG_COLUMNS, news->text);
    }
    struct winsize window = {};
    if (redraws && (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0 || window.ws_col < 10))
        window.ws_col = 80;
    text_escape_line(&safe, line.data, redraws ? window.ws_col - 1U : LOG_COLUMNS);
    /* The cursor is left at the line's start, so that whatever is printed next takes its place. */
    fprintf(stderr, redraws ? ERASE_LINE "%s\r" : "%s\n", safe.data);
    is_drawn = redraws;
    last_logged = now;
}

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void release_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void *tick(void *unused) {
    for (bool goes_on = true; goes_on;) {
        poll(nullptr, 0, TICK);
        take_lock();
        if (innermost && is_child)
            tell_parent();
        else if (innermost && !is_hidden)
            show();
        goes_on = has_thread = innermost;
        release_lock();
    }
    return unused;
}

static void erase(void) {
    if (is_drawn)
        fputs(ERASE_LINE, stderr);
    is_drawn = false;
}

static void before_fork(void) {
    take_lock();
    if (!news && innermost) {
        news =
            mmap(nullptr, sizeof *news, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        news = news == MAP_FAILED ? nullptr : news;
    }
}

/* The parent speaks for a forked child, whose own work starts with none under way. */
static void become_child(void) {
    for (; innermost; innermost = innermost->outer)
        innermost->began = 0;
    is_child = true;
    has_thread = is_drawn = false;
    release_lock();
}

[[gnu::constructor]] static void prepare_for_forks(void) {
    pthread_atfork(before_fork, release_lock, become_child);
}

void progress_start(Progress *progress, ProgressUnit unit, uint64_t total, const char *format,
                    ...) {
    progress_end(progress);
    *progress = (Progress){.total = total, .unit = unit, .began = clock_real()};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(progress->what, sizeof progress->what, format, arguments);
    va_end(arguments);
    take_lock();
    progress->outer = innermost;
    innermost = progress;
    pthread_t thread;
    if (!has_thread && (has_thread = thread_start(&thread, tick, nullptr)))
        pthread_detach(thread);
    release_lock();
}

void progress_add(Progress *progress, uint64_t amount) {
    if (progress)
        progress->done += amount;
}

void progress_end(Progress *progress) {
    if (!progress->began)
        return;
    take_lock();
    Progress **link = &innermost;
    while (*link != progress)
        link = &(*link)->outer;
    *link = progress->outer;
    progress->began = 0;
    if (!innermost)
        erase();
    release_lock();
}

void progress_erase(void) {
    take_lock();
    erase();
    release_lock();
}

bool progress_hide(bool hidden) {
    take_lock();
    bool before = is_hidden;
    is_hidden = hidden;
    erase();
    release_lock();
    return before;
}

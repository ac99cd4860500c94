#include "plan/target.h"

bool read_target(Reader *reader, void *target) {
    (void)target;
    return read_choice(reader, (const char *const[]){"local", NULL}, &(int){0});
}

bool read_location(Reader *reader, void *location) {
    (void)location;
    return fail(reader->error, "can't be required yet");
}

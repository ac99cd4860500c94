#include "plan/provision.h"

#include "plan/access.h"
#include "util/files.h"

#define DEFAULT_READY_TIME MINUTE

bool read_command(Reader *reader, void *target) {
    Strings *argv = target;
    if (lua_type(reader->lua, -1) == LUA_TSTRING) {
        strings_add(argv, "sh");
        strings_add(argv, "-c");
    }
    return read_strings(reader, argv) && (argv->count || fail(reader->error, "may not be empty"));
}

char *command_summary(const Strings *argv) {
    AUTO_BUFFER words = {0};
    Buffer line = {0};
    for (size_t i = argv->count == 3 && same_text(argv->items[1], "-c") ? 2 : 0; i < argv->count;
         i++)
        buffer_printf(&words, "%s%s", words.length ? " " : "", argv->items[i]);
    buffer_add_text(&line, "");
    text_escape_line(&line, buffer_text(&words), 60);
    return buffer_take(&line);
}

static bool read_path(Reader *reader, void *path) {
    AUTO_FREE char *written = NULL;
    return read_name(reader, &written) &&
           (strlen(written) <= WORD_MAX ||
            fail(reader->error, "is over %d bytes long", WORD_MAX)) &&
           ((*(char **)path = path_clean(written)) || fail(reader->error, "may not hold \"..\""));
}

bool read_paths(Reader *reader, void *paths) {
    AUTO_STRINGS items = {0};
    if (!read_list(reader, read_path, sizeof(char *), &items.items, &items.count))
        return false;
    strings_add_all(paths, &items);
    return true;
}

bool read_workdir(Reader *reader, void *workdir) {
    return read_path(reader, workdir) &&
           (**(char **)workdir == '/' ||
            fail(reader->error, "must be an absolute path, such as \"/app\""));
}

bool read_amount(Reader *reader, Resource *resource, uint64_t *amount) {
    for (*resource = 0; !same_text(resource_names[*resource], lua_tostring(reader->lua, -2));)
        ++*resource;
    return lua_isstring(reader->lua, -1)
               ? amount_parse(*resource, lua_tostring(reader->lua, -1), amount, reader->error)
               : read_expecting(reader, "text or a number");
}

/* A build's limits and hosts are held to the policy only if it has to run here. */
static bool read_build_limit(Reader *reader, void *amount) {
    return read_amount(reader, &(Resource){0}, amount);
}

static bool read_build_limits(Reader *reader, void *limits) {
    static const Field fields[] = {
        {"memory", read_build_limit, offsetof(Amounts, of[MEMORY]), false},
        {"cpus", read_build_limit, offsetof(Amounts, of[CPUS]), false},
        {"pids", read_build_limit, offsetof(Amounts, of[PIDS]), false},
        {"disk", read_build_limit, offsetof(Amounts, of[DISK]), false},
        {0},
    };
    return read_fields(reader, fields, limits);
}

static bool read_build_network(Reader *reader, void *allow) {
    static const Field fields[] = {{"allow", read_hosts, 0, false}, {0}};
    return read_fields(reader, fields, allow);
}

static bool read_origin(Reader *reader, void *target) {
    ImageSource *source = target;
    const char *key = lua_tostring(reader->lua, -2);
    source->kind = same_text(key, "image")     ? FROM_REGISTRY
                   : same_text(key, "archive") ? FROM_ARCHIVE
                                               : FROM_DOCKERFILE;
    return source->what
               ? fail(reader->error, "give only one of `image`, `dockerfile` and `archive`")
               : read_name(reader, &source->what);
}

bool read_base(Reader *reader, void *provision) {
    static const Field fields[] = {
        {"image", read_origin, offsetof(Base, source), false},
        {"dockerfile", read_origin, offsetof(Base, source), false},
        {"archive", read_origin, offsetof(Base, source), false},
        {"context", read_name, offsetof(Base, source.context), false},
        {"target", read_name, offsetof(Base, source.target), false},
        {"args", read_variables, offsetof(Base, source.args), false},
        {"swap", read_variables, offsetof(Base, source.swaps), false},
        {"network", read_build_network, offsetof(Base, source.allow), false},
        {"limits", read_build_limits, offsetof(Base, source.limits), false},
        {"time", read_duration, offsetof(Base, source.limits.of[TIME]), false},
        {"default_user", read_name, offsetof(Base, default_user), false},
        {"default_workdir", read_workdir, offsetof(Base, default_workdir), false},
        {"keep_history", read_flag, offsetof(Base, keeps_history), false},
        {0},
    };
    Base *base = ((Provision *)provision)->base = allocate(1, sizeof *base);
    const ImageSource *source = &base->source;
    base->place = reader_place(reader);
    if (lua_type(reader->lua, -1) == LUA_TSTRING)
        return same_text(lua_tostring(reader->lua, -1), "system") ||
               read_name(reader, &base->source.what);
    if (!lua_istable(reader->lua, -1))
        return read_expecting(reader, "\"system\", an image's name or a table");
    if (!read_fields(reader, fields, base))
        return false;
    if (!source->what)
        return fail(reader->error, "needs one of `image`, `dockerfile` and `archive`");
    return source->kind == FROM_DOCKERFILE ||
           !(source->context || source->target || source->args.count) ||
           fail(reader->error, "`context`, `target` and `args` are only for a `dockerfile`");
}

static bool read_commands(Reader *reader, void *target) {
    Setup *setup = target;
    return read_list(reader, read_command, sizeof(Strings), &setup->commands,
                     &setup->command_count);
}

bool read_setup(Reader *reader, void *provision) {
    static const Field fields[] = {
        {"run", read_commands, 0, true},
        {"network", read_build_network, offsetof(Setup, allow), false},
        {"user", read_name, offsetof(Setup, user), false},
        {"env", read_variables, offsetof(Setup, variables), false},
        {"limits", read_build_limits, offsetof(Setup, limits), false},
        {"time", read_duration, offsetof(Setup, limits.of[TIME]), false},
        {0},
    };
    lua_State *lua = reader->lua;
    Setup *setup = ((Provision *)provision)->setup = allocate(1, sizeof *setup);
    setup->place = reader_place(reader);
    if (lua_isboolean(lua, -1) && !lua_toboolean(lua, -1))
        return true;
    bool is_table = lua_istable(lua, -1);
    if (!is_table && lua_type(lua, -1) != LUA_TSTRING)
        return read_expecting(reader, "a command, a table or false");
    return (is_table && !lua_rawlen(lua, -1) ? read_fields(reader, fields, setup)
                                             : read_commands(reader, setup)) &&
           (setup->command_count || fail(reader->error, "`run` may not be empty"));
}

static bool read_port(Reader *reader, void *port) {
    return (read_count(reader, port) && *(uint64_t *)port <= UINT16_MAX) ||
           fail(reader->error, "must be a whole number from 1 to 65535");
}

static bool read_service(Reader *reader, void *target) {
    static const Field fields[] = {
        {"id", read_name, offsetof(LocalService, id), false},
        {"run", read_command, offsetof(LocalService, run), false},
        {"ready", read_command, offsetof(LocalService, ready), false},
        {"port", read_port, offsetof(LocalService, port), false},
        {"user", read_name, offsetof(LocalService, user), false},
        {"env", read_variables, offsetof(LocalService, variables), false},
        {"time", read_duration, offsetof(LocalService, time), false},
        {"interval", read_duration, offsetof(LocalService, interval), false},
        {0},
    };
    LocalService *service = target;
    *service = (LocalService){.time = DEFAULT_READY_TIME, .place = reader_place(reader)};
    if (!read_fields(reader, fields, service))
        return false;
    const Strings *command = service->run.count ? &service->run : &service->ready;
    service->is_named = service->id;
    if (!service->id)
        service->id = command_summary(command);
    return command->count || fail(reader->error, "needs `run` or `ready`");
}

bool read_services(Reader *reader, void *target) {
    Provision *provision = target;
    if (!read_list(reader, read_service, sizeof(LocalService), &provision->services,
                   &provision->service_count))
        return false;
    if (provision->service_count > SERVICES_MAX)
        return fail(reader->error, "may have at most %d services", SERVICES_MAX);
    for (size_t i = 0; i < provision->service_count; i++)
        for (size_t n = 0; n < i; n++)
            if (service_replaces(&provision->services[i], &provision->services[n]))
                return fail(reader->error, "has the id \"%s\" twice", provision->services[i].id);
    return true;
}

bool service_replaces(const LocalService *later, const LocalService *earlier) {
    return later->is_named && earlier->is_named && same_text(later->id, earlier->id);
}

static void free_base(Base *base) {
    free((char *)base->source.what);
    free((char *)base->source.context);
    free((char *)base->source.target);
    strings_free(&base->source.args);
    strings_free(&base->source.swaps);
    strings_free(&base->source.allow);
    free(base->default_user);
    free(base->default_workdir);
    free(base->place.path);
    free(base);
}

static void free_setup(Setup *setup) {
    for (size_t i = 0; i < setup->command_count; i++)
        strings_free(&setup->commands[i]);
    free(setup->commands);
    strings_free(&setup->allow);
    strings_free(&setup->variables);
    free(setup->user);
    free(setup->place.path);
    free(setup);
}

void provision_free(Provision *provision) {
    if (provision->base)
        free_base(provision->base);
    if (provision->setup)
        free_setup(provision->setup);
    for (size_t i = 0; i < provision->service_count; i++) {
        LocalService *service = &provision->services[i];
        free(service->id);
        free(service->user);
        strings_free(&service->run);
        strings_free(&service->ready);
        strings_free(&service->variables);
        free(service->place.path);
    }
    free(provision->services);
}

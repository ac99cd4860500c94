/* Where a request acts, and as whom. */
#include "rootfs/builder.h"
#include "run/serve/served.h"

#include <inttypes.h>

/* As the sandbox has them now, since a command may have added an account. */
static bool find_user(Sandbox *channel, const char *wanted, ImageUser *user, Error *error) {
    AUTO_BUFFER passwd = {};
    AUTO_BUFFER group = {};
    if ((!sandbox_read(channel, "/etc/passwd", MIB, &passwd, error) && error->code != ENOENT) ||
        (!sandbox_read(channel, "/etc/group", MIB, &group, error) && error->code != ENOENT))
        return false;
    if (user_find(buffer_text(&passwd), buffer_text(&group), wanted, user, error))
        return true;
    return fail_code(error, ERROR_BAD_REQUEST, "the sandbox has no user or group \"%s\"", wanted);
}

static bool become_user(Visit *visit, const SandboxLayout *layout, Error *error) {
    const cJSON *line = visit->request->line;
    const Ids *own = &layout->users[USER_AGENT].ids;
    sandbox_set_user(visit->channel, own);
    if (!json_get(line, "user"))
        return true;
    AUTO_FREE char *number = format_text("%" PRIu64, json_count(line, "user"));
    AUTO_FREE ImageUser *user = allocate(1, sizeof *user);
    const char *wanted = json_text(line, "user", number);
    if (!find_user(visit->channel, wanted, user, error))
        return false;
    Ids ids = ids_of(user);
    if (ids.uid == own->uid && (ids.gid == own->gid || !user->has_group))
        return true;
    if (!layout->root)
        return fail_code(error, ERROR_BAD_REQUEST,
                         "this sandbox has one user; to act as \"%s\", start it with `any_user` or "
                         "as root, which the site's policy must allow",
                         wanted);
    sandbox_set_user(visit->channel, &ids);
    if (ids.uid == own->uid)
        return true;
    strings_set_variable(&visit->variables, "USER", user->name);
    strings_set_variable(&visit->variables, "LOGNAME", user->name);
    strings_set_variable(&visit->variables, "HOME", user->home);
    return true;
}

static bool arrive(Visit *visit, Error *error) {
    const cJSON *line = visit->request->line;
    const char *name = json_text(line, "container", "main");
    const Trial *trial = visit->trial;
    const Container *container = visit->container = containers_find(trial, name);
    if (!container && !same_text(name, "main"))
        return fail_code(error, ERROR_BAD_REQUEST, "the sandbox has no container \"%s\"", name);
    const SandboxLayout *layout = container ? container->layout : trial->layout;
    const char *path = json_text(line, "path", json_text(line, "cwd", nullptr));
    visit->path = path ? path_join(layout->cwd, path) : copy_text(layout->cwd);
    strings_add_all(&visit->variables, container ? &container->variables : &trial->variables);
    visit->channel = sandbox_open_channel(container ? container->sandbox : trial->sandbox, error);
    return visit->channel;
}

static void break_off(void *channel) {
    sandbox_cancel(channel);
}

static bool do_work(Visit *visit, VisitWork *work, bool stops_itself, cJSON *result, Error *error) {
    CancelToken *token = &visit->request->cancel;
    token->on_cancel = break_off;
    token->context = visit->channel;
    bool done = become_user(
        visit, visit->container ? visit->container->layout : visit->trial->layout, error);
    if (stops_itself)
        token->on_cancel = nullptr;
    done = done && work(visit, result, error);
    token->on_cancel = nullptr;
    if (done || !sandbox_is_lost(visit->channel) || token->cancelled)
        return done;
    if (visit->container)
        error_add_context(error, "the container \"%s\"", visit->container->name);
    error->code = ERROR_LOST;
    return false;
}

bool visit_sandbox(ClientRequest *request, VisitWork *work, bool stops_itself, cJSON *result,
                   Error *error) {
    Visit visit = {.request = request, .served = served_enter(request, error)};
    if (!visit.served)
        return false;
    visit.trial = served_trial(visit.served);
    bool done = arrive(&visit, error) && do_work(&visit, work, stops_itself, result, error);
    sandbox_close(&visit.channel);
    free(visit.path);
    strings_free(&visit.variables);
    return served_leave(visit.served, request, done, error);
}

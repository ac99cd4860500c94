/* Executing the planned steps. COPY, ADD and WORKDIR change only a tree in memory. That is written
 * to the store, and so cached, before and after each RUN and at the stage's end. Only the last is
 * written whole, as an image; the others are stacks (image.h). */
#include "rootfs/obtain_image.h"

#include "rootfs/dockerfile/plan.h"
#include "rootfs/image/names.h"
#include "rootfs/image/users.h"
#include "util/progress.h"

#include <assert.h>

/* Estimated bytes on disk for each entry that a layer hard-links from the one before. */
#define SHARED_ENTRY_COST 600

static bool build_stage(Build *build, Stage *stage, Error *error);

/* A stage that is being built. */
typedef struct {
    Build *build;
    Stage *stage;
    Image image;     /* the last that was written; none for scratch */
    MemTree memtree; /* its files, once they are needed */
    bool changed;    /* `memtree` has changes that `image` lacks */
} StageBuild;

static void work_free(StageBuild *work) {
    image_free(&work->image);
    memtree_free(&work->memtree);
}

static bool load_memtree(StageBuild *work, Error *error) {
    if (!work->memtree.root && *work->image.layer.hex)
        return memtree_load(work->build->store, &work->image, &work->memtree, error);
    if (!work->memtree.root)
        work->memtree = memtree_empty(work->build->store);
    return true;
}

static void replace_image(StageBuild *work, Image *image) {
    work_free(work);
    work->image = *image;
    work->changed = false;
    *image = (Image){};
}

/* Each gets the stage's final configuration, so that the last one needs no copy. */
static bool write_out(StageBuild *work, const Digest *cache_key, bool is_last, Error *error) {
    if (!load_memtree(work, error))
        return false;
    image_config_free(&work->memtree.config);
    image_config_copy(&work->memtree.config, &work->stage->config);
    AUTO_IMAGE image = {};
    if (is_last ? !memtree_finalize(&work->memtree, cache_key, &image, error)
                : !memtree_finalize_stack(&work->memtree, &work->image, cache_key, &image, error))
        return false;
    replace_image(work, &image);
    return true;
}

static bool step_cache_lookup(const Build *build, const Step *step, Image *image) {
    return !build->source->fresh && (image_cache_lookup(build->store, &step->key, image) ||
                                     stack_cache_lookup(build->store, &step->key, image));
}

static bool make_folder(StageBuild *work, const char *path, const char *owner, Error *error) {
    const Node *there = memtree_find(&work->memtree, path, true);
    ImageUser user;
    if (there && there->kind == ENTRY_FOLDER)
        return true;
    work->changed = true;
    return memtree_find_user(&work->memtree, owner, &user, error) &&
           memtree_make_folder(&work->memtree, path, &(Node){.uid = user.uid, .gid = user.gid},
                               error);
}

/* Builds that run side by side may have a step in common, which only one of them needs to run. */
static bool execute_command(StageBuild *work, Step *step, const Digest *key_before, Error *error) {
    Build *build = work->build;
    const Stage *stage = work->stage;
    AUTO_TURN turn = store_take_turn(build->store, &step->key, build->deadline);
    AUTO_IMAGE made = {};
    if (step_cache_lookup(build, step, &made)) {
        replace_image(work, &made);
        return true;
    }
    if ((work->changed || !*work->image.layer.hex) && !write_out(work, key_before, false, error))
        return false;
    return load_memtree(work, error) &&
           run_step(build, step, &work->image, &work->memtree, error) &&
           write_out(work, &step->key, step + 1 == stage->steps + stage->step_count, error);
}

static bool execute_step(StageBuild *work, Step *step, const Digest *key_before, Error *error) {
    if (step->kind == STEP_RUN)
        return execute_command(work, step, key_before, error);
    if (!load_memtree(work, error))
        return false;
    if (step->kind == STEP_FOLDER)
        return make_folder(work, step->folder, step->user, error);
    work->changed = true;
    return copy_step(work->build, step, &work->memtree, error);
}

static void log_step(const Build *build, const Step *step, const char *suffix) {
    const Instruction *instruction = step->instruction;
    AUTO_BUFFER text = {};
    text_escape_line(&text, instruction->text, 100);
    if (build->source->log)
        text_print(build->source->log, "[line %zu] %s %s%s\n", instruction->line,
                   instruction->keyword, buffer_text(&text), suffix);
}

/* How many of the stage's first steps are cached. If any, `image` is set to their result. */
static size_t count_cached(const Build *build, const Stage *stage, Image *image) {
    size_t count = stage->step_count;
    while (count && !step_cache_lookup(build, &stage->steps[count - 1], image))
        count--;
    return count;
}

static bool stage_cache_lookup(const Build *build, const Stage *stage, Image *image) {
    Digest cache_key = stage_cache_key(stage);
    return !build->source->fresh && image_cache_lookup(build->store, &cache_key, image);
}

static bool build_sources(Build *build, const Step *step, Error *error) {
    for (size_t i = 0; i < step->mount_count; i++)
        if (step->mounts[i].from && !build_stage(build, step->mounts[i].from, error))
            return false;
    return !step->from || build_stage(build, step->from, error);
}

static bool execute_steps(StageBuild *work, Error *error) {
    Build *build = work->build;
    Stage *stage = work->stage;
    size_t cached = count_cached(build, stage, &work->image);
    if (!cached && stage->parent && !build_stage(build, stage->parent, error))
        return false;
    const Digest *start = stage->parent ? &stage->parent->image.layer : &stage->image.layer;
    if (!cached && *start->hex && !image_open_layer(build->store, start, &work->image, error))
        return false;
    AUTO_PROGRESS progress = {};
    if (!build->source->log) /* which shows each step, and what it prints */
        progress_start(&progress, PROGRESS_ITEMS, stage->step_count - cached, "Dockerfile steps");
    for (size_t i = 0; i < stage->step_count; i++) {
        Step *step = &stage->steps[i];
        if (i >= cached && !build_sources(build, step, error))
            return false;
        log_step(build, step, i < cached ? " (cached)" : "");
        if (i >= cached && !execute_step(work, step, i ? &step[-1].key : &stage->start, error))
            return fail_instruction(&build->file, step->instruction, error);
        progress_add(&progress, i >= cached);
    }
    bool is_final = !work->changed && *work->image.layer.hex && !work->image.stack.count &&
                    same_text(image_config_digest(&work->image.config).hex,
                              image_config_digest(&stage->config).hex);
    Digest cache_key = stage_cache_key(stage);
    return (is_final || write_out(work, &stage->key, true, error)) &&
           image_remember(build->store, &cache_key, &work->image.layer, error);
}

static bool build_stage(Build *build, Stage *stage, Error *error) {
    assert(stage->is_planned);
    AUTO(work_free) StageBuild work = {.build = build, .stage = stage};
    if (stage->is_built)
        return true;
    if (stage_cache_lookup(build, stage, &work.image)) {
        for (size_t i = 0; i < stage->step_count; i++)
            log_step(build, &stage->steps[i], " (cached)");
    } else if (!execute_steps(&work, error)) {
        return false;
    }
    image_free(&stage->image);
    stage->image = work.image;
    work.image = (Image){};
    return stage->is_built = true;
}

/* RUN needs root in its sandbox. This is checked first, so that no build is refused halfway. */
static bool check_policy(const Build *build, Error *error) {
    const Site *site = site_load(error);
    for (size_t i = 0; site && i < build->stage_count; i++)
        for (size_t j = 0; j < build->stages[i]->step_count; j++)
            if (build->stages[i]->steps[j].kind == STEP_RUN)
                return site_check_root(site, error) ||
                       fail_instruction(&build->file, build->stages[i]->steps[j].instruction,
                                        error);
    return site;
}

static void log_ignored(const Build *build) {
    for (size_t i = 0; build->source->log && i < build->file.count; i++) {
        const Instruction *instruction = &build->file.instructions[i];
        if (instruction_is_ignored(instruction))
            text_print(build->source->log, "[line %zu] %s has no effect in trialbox\n",
                       instruction->line, instruction->keyword);
    }
}

bool dockerfile_build(Store *store, const ImageSource *source, Image *image, Error *error) {
    AUTO(build_free) Build build = {.store = store, .source = source};
    if (!build_plan(&build, error) || !check_policy(&build, error))
        return false;
    log_ignored(&build);
    return build_stage(&build, build.target, error) &&
           image_open_layer(store, &build.target->image.layer, image, error);
}

static void estimate_stage(const Build *build, Stage *stage, ImageEstimate *estimate) {
    AUTO_IMAGE image = {};
    if (stage->is_built || (stage->is_built = true, stage_cache_lookup(build, stage, &image)))
        return;
    size_t cached = count_cached(build, stage, &image);
    if (!cached && stage->parent)
        estimate_stage(build, stage->parent, estimate);
    for (size_t i = cached; i < stage->step_count; i++) {
        const Step *step = &stage->steps[i];
        if (step->from)
            estimate_stage(build, step->from, estimate);
        for (size_t j = 0; j < step->mount_count; j++)
            if (step->mounts[j].from)
                estimate_stage(build, step->mounts[j].from, estimate);
        estimate->bytes += step->bytes;
        estimate->partial = estimate->partial || step->kind == STEP_RUN;
    }
    const Stage *first = stage;
    while (first->parent)
        first = first->parent;
    estimate->bytes += first->image.entries * SHARED_ENTRY_COST;
}

bool dockerfile_estimate(Store *store, const ImageSource *source, ImageEstimate *estimate,
                         Error *error) {
    AUTO(build_free) Build build = {.store = store, .source = source, .estimate_only = true};
    AUTO_IMAGE image = {};
    if (!build_plan(&build, error) || !check_policy(&build, error))
        return false;
    estimate->partial = build.is_missing_image;
    estimate->ready = !build.is_missing_image && stage_cache_lookup(&build, build.target, &image);
    estimate_stage(&build, build.target, estimate);
    return true;
}

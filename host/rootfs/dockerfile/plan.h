/* A build: the stages of a Dockerfile, and the steps that change their files. For this folder. */
#pragma once

#include "rootfs/dockerfile/context.h"
#include "rootfs/dockerfile/parse.h"
#include "rootfs/image/source.h"

#define STAGES_MAX 200

typedef struct Stage Stage;

typedef enum { STEP_RUN, STEP_COPY, STEP_FOLDER } StepKind;

/* All of it is expanded. */
typedef struct {
    StepKind kind;
    const Instruction *instruction;
    Digest key;          /* of all that decides the stage's files after this step */
    char *user, *folder; /* who runs it or owns what it makes, or NULL; where */
    Strings words;       /* a command, or what to copy */
    /* For a command. */
    Strings variables;
    Buffer input;
    bool offline;
    Strings discarded; /* folders whose changes are not kept */
    /* For a copy. */
    Stage *from;          /* NULL for the context */
    MemTree inline_files; /* from heredocs */
    bool into_folder, unpacks;
    int32_t mode;   /* or -1 */
    uint64_t bytes; /* from the context */
} Step;

struct Stage {
    const Instruction *first, *end; /* none for an image that COPY --from names */
    char *name;
    bool is_planned, is_built;
    Stage *parent;
    Image image; /* what it starts from, if it has no parent, and at last the outcome */
    ImageConfig config;
    Strings arguments;
    Digest start, key; /* before its steps, and after those so far */
    Step *steps;
    size_t step_count;
    MemTree files; /* the outcome's, once something copies from it */
};

typedef struct {
    Store *store;
    const ImageSource *source;
    uint64_t deadline;
    Dockerfile file;
    char *folder;
    Context context;
    Strings arguments; /* those before the first FROM */
    Stage *stages[STAGES_MAX], *target;
    size_t stage_count;
    bool estimate_only, is_missing_image;
    MemTree *unpacked; /* archives, whose files a stage has until it is sealed */
    size_t unpacked_count;
} Build;

/* plan.c. With `build->estimates`, it pulls nothing. */
bool build_plan(Build *build, Error *error);
void build_free(Build *build);
/* What COPY --from names. */
Stage *plan_source(Build *build, const Stage *user, const char *name, Error *error);
/* The recipe of a stage's image: its files and its configuration. */
Digest stage_cache_key(const Stage *stage);

/* An instruction of a stage that is being planned. */
typedef struct {
    Build *build;
    Stage *stage; /* NULL before the first FROM */
    const Instruction *instruction;
    Strings variables; /* its ARGs and ENVs so far */
} InstructionScope;

/* instructions.c. What can be refused without a look at the files. */
bool instruction_check(const Instruction *instruction, Error *error);
/* Whether it only says how Docker is to run or show the image, as CMD does. */
bool instruction_is_ignored(const Instruction *instruction);
bool instruction_plan(Build *build, Stage *stage, const Instruction *instruction, Error *error);
/* The caller frees it. NULL is an error. */
char *scope_expand(const InstructionScope *scope, const char *text, Error *error);
/* Leaves `*value` NULL if the flag is not there. */
bool scope_flag(const InstructionScope *scope, const char *name, char **value, Error *error);
Step *scope_add_step(const InstructionScope *scope, StepKind kind);
/* Gives the step its key. `hasher` has been started, and has what is not in the Step itself. */
void scope_finish_step(const InstructionScope *scope, Step *step, Hasher *hasher);

/* run.c and copy.c: planning a step, and taking it. */
bool run_check(const Instruction *instruction, Error *error);
bool run_plan(const InstructionScope *scope, Error *error);
/* Applies what the command changed in `image` to `sketch`, which has the same files. */
bool run_step(Build *build, const Step *step, const Image *image, MemTree *memtree, Error *error);
bool copy_plan(const InstructionScope *scope, Error *error);
bool copy_step(Build *build, Step *step, MemTree *memtree, Error *error);

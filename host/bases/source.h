/* From a description of an image to the image, which is made on demand and cached. */
#pragma once

#include "base/json.h"
#include "images/image.h"

typedef enum { FROM_NAME, FROM_DOCKERFILE, FROM_REGISTRY, FROM_ARCHIVE } ImageSourceKind;

/* It owns nothing. */
typedef struct {
    ImageSourceKind kind;
    const char *what;    /* an image's name, a Dockerfile's path, a reference, an archive's path */
    const char *context; /* NULL for the Dockerfile's folder */
    const char *target;  /* the stage to build; NULL for the last */
    Strings args;        /* NAME=VALUE */
    Strings swaps;       /* REFERENCE=LOCAL_NAME; the reference "*" stands for all others */
    Strings allow;       /* host patterns that RUN may reach */
    Amounts limits;      /* of each RUN; TIME is for the whole build. 0 is the default. */
    bool fresh;          /* use no cached step, and pull again */
    FILE *log;           /* takes progress and what commands print. With NULL, an error has the
                            last lines of the command that failed. */
} ImageSource;

bool image_obtain(Store *store, const ImageSource *source, Image *image, Error *error);

typedef struct {
    bool ready;     /* it is in the store, so it takes no more */
    uint64_t bytes; /* roughly what it will add to the store */
    bool partial;   /* commands or a download will add more than can be told beforehand */
} ImageEstimate;

/* Runs and downloads nothing. It fails for what image_obtain would refuse before it starts, such as
 * an instruction that is not supported. */
bool image_estimate(Store *store, const ImageSource *source, ImageEstimate *estimate, Error *error);

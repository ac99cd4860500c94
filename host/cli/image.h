/* What the commands that make an image share. */
#pragma once

#include "cli/command.h"
#include "rootfs/image/image.h"

/* Adds any name that it finds for the image to `names`, if that is empty. */
typedef bool (*ImageMaker)(const Arguments *arguments, Store *store, Strings *names, Image *image,
                           Error *error);

/* Checks the names, which are `name` unless that is nullptr and those of --tag, makes the image,
 * names it and says so. */
bool image_command_make(const Arguments *arguments, const char *name, ImageMaker make,
                        Error *error);

#include "store/store.h"

void layers_add(Layers *layers, LayerKind kind, const Digest *name) {
    size_t i = 0;
    while (i < layers->count &&
           (layers->items[i].kind != kind || !same_text(layers->items[i].name.hex, name->hex)))
        i++;
    struct Layer layer = {kind, *name};
    if (i == layers->count) {
        *APPEND(layers->items, layers->count) = layer;
        return;
    }
    memmove(&layers->items[i], &layers->items[i + 1], (layers->count - i - 1) * sizeof layer);
    layers->items[layers->count - 1] = layer;
}

void layers_add_all(Layers *layers, const Layers *more) {
    for (size_t i = 0; i < more->count; i++)
        layers_add(layers, more->items[i].kind, &more->items[i].name);
}

void layers_free(Layers *layers) {
    free(layers->items);
    *layers = (Layers){0};
}

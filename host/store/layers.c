#include "store/store.h"

void layers_add(Layers *layers, LayerKind kind, const Digest *name) {
    layers_add_as(layers, &(struct Layer){kind, *name, *name});
}

void layers_add_as(Layers *layers, const struct Layer *added) {
    struct Layer layer = *added;
    size_t i = 0;
    while (i < layers->count && (layers->items[i].kind != layer.kind ||
                                 !same_text(layers->items[i].name.hex, layer.name.hex)))
        i++;
    if (i == layers->count) {
        *APPEND(layers->items, layers->count) = layer;
        return;
    }
    memmove(&layers->items[i], &layers->items[i + 1], (layers->count - i - 1) * sizeof layer);
    layers->items[layers->count - 1] = layer;
}

void layers_add_all(Layers *layers, const Layers *more) {
    for (size_t i = 0; i < more->count; i++)
        layers_add_as(layers, &more->items[i]);
}

void layers_free(Layers *layers) {
    free(layers->items);
    *layers = (Layers){};
}

#include "store/store.h"

void layers_add(Layers *layers, LayerKind kind, const Digest *name) {
    layers_add_as(layers, &(struct Layer){kind, *name, *name});
}

/* Whether a layer in that place is one of a repo's several. */
static bool is_in_stack(const Layers *layers, size_t place, const struct Layer *layer) {
    return layer_is_shared(layer) || (place && layer_is_shared(&layers->items[place - 1]));
}

void layers_add_as(Layers *layers, const struct Layer *added) {
    struct Layer layer = *added;
    size_t i = is_in_stack(layers, layers->count, &layer) ? layers->count : 0;
    while (i < layers->count &&
           (!layer_is_same(&layers->items[i], &layer) || is_in_stack(layers, i, &layers->items[i])))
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

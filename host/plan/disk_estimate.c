#include "plan/plan.h"

#include "store/parent.h"
#include "store/text_layers.h"

#include <sys/statvfs.h>

#define BLOCK (4 * KIB)

/* Layers share files, so `linked` has the inodes that were counted. */
static uint64_t size_of_layer(const Manifest *manifest, Map *linked) {
    uint64_t bytes = 0;
    for (const Item *item = manifest->items; item < manifest->items + manifest->count; item++)
        if (item->kind == ENTRY_FOLDER)
            bytes += BLOCK;
        else if (item->kind == ENTRY_FILE &&
                 !map_set_once(linked, &item->inode, sizeof item->inode, ""))
            bytes += (item->size + BLOCK - 1) / BLOCK * BLOCK;
    return bytes;
}

static uint64_t stored_size(const Store *store) {
    AUTO_STRINGS layers = {};
    AUTO_MAP linked = {};
    uint64_t bytes = 0;
    store_list_used(store, &layers);
    for (size_t i = 0; i < layers.count; i++) {
        AUTO_MANIFEST manifest = {};
        Digest layer;
        if (digest_parse(layers.items[i], &layer) && layer_list(store, &layer, &manifest, IGNORED))
            bytes += size_of_layer(&manifest, &linked);
    }
    return bytes;
}

void disk_estimate_print(const Plan *plan, FILE *out) {
    const DiskEstimate *estimate = &plan->estimate;
    uint64_t scratch = json_count(json_get(plan->summary, "largest"), "disk");
    uint64_t texts = text_layers_size(&plan->store);
    struct statvfs space;
    fprintf(out, "Disk\n  in your store: %s\n", format_size(stored_size(&plan->store)).text);
    if (texts)
        fprintf(out, "  small files and inline fixtures: about %s once their trials start\n",
                format_size(texts).text);
    if (estimate->images)
        fprintf(out, "  images to make: %zu, %s %s\n", estimate->images,
                estimate->partial ? "whose downloads and commands will add to" : "about",
                format_size(estimate->bytes).text);
    if (estimate->setups)
        fprintf(out, "  setups to run: %zu, each of which adds what it writes\n", estimate->setups);
    if (scratch)
        fprintf(out, "  scratch: up to %s for each trial that is running\n",
                format_size(scratch).text);
    if (fstatvfs(plan->store.folder, &space) < 0)
        return;
    uint64_t room = space.f_bavail * space.f_frsize;
    fprintf(out, "  free: %s%s\n", format_size(room).text,
            room < estimate->bytes + texts + scratch ? ", which is too little" : "");
}

#include "rootfs/image/source.h"

#include "rootfs/image/names.h"
#include "rootfs/image/registry.h"
#include "util/fiber.h"

static const char *find_swap(const Strings *swaps, const char *reference, bool is_base) {
    AUTO_FREE char *wanted = image_name_plain(reference);
    for (size_t i = swaps->count; i-- > 0;) {
        const char *swap = swaps->items[i], *local = strchr(swap, '=');
        AUTO_FREE char *given = format_text("%.*s", (int)strcspn(swap, "="), swap);
        AUTO_FREE char *plain = image_name_plain(given);
        if (local && same_text(plain, wanted))
            return local + 1;
    }
    return is_base ? strings_get_variable(swaps, "*") : nullptr;
}

bool source_find(Store *store, const ImageSource *source, const char *reference, bool is_base,
                 uint64_t deadline, bool *missing, Image *image, Error *error) {
    const char *swap = find_swap(&source->swaps, reference, is_base);
    Digest layer;
    if (swap)
        return image_open(store, swap, image, error) ||
               fail_within(error, "the swap for %s", reference);
    if (image_name_find(store, reference, &layer) || digest_parse(reference, &layer))
        return image_open_layer(store, &layer, image, error);
    if (!registry_check_reference(reference, error))
        return false;
    if (!source->fresh && registry_cache_lookup(store, reference, image))
        return true;
    if (missing)
        return *missing = true;
    Digest cache_key = registry_cache_key(reference);
    AUTO_TURN turn = store_take_turn(store, &cache_key, deadline);
    if ((!source->fresh && registry_cache_lookup(store, reference, image)) ||
        registry_pull(store, &(Pull){reference, false, deadline, source->log}, image, error))
        return true;
    Error cause = *error;
    return fail(error, "%.1500s; you have no image of that name either, and no swap for it",
                cause.text);
}

uint64_t source_deadline(const ImageSource *source) {
    return source->limits.of[TIME] ? clock_now() + source->limits.of[TIME] : NEVER;
}

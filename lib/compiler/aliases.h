/* --alias [ENTRY:]PARAMETER=RESULT, which pairs arrays as the user means them to be. Each side is a
 * field's name or a path. One that names a whole structure pairs all that is below it, key by key.
 */
#pragma once

#include "schedule/signature.h"

/* Sets `*is_used` if the request is for this entry, and the signature has such a parameter. The
 * pairs that either array was in before are undone. */
bool apply_alias(arena *memory, const char *request, const char *entry_name, signature *interface,
                 bool *is_used, diagnostic *error);

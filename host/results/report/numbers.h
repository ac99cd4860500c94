/* Numbers as text, for the sentences of the summary and for the formats. A number that is not known
 * (NaN) is a dash. */
#pragma once

#include "util/json.h"
#include "util/text.h"

typedef Phrase (*NumberFormat)(double value);

Phrase number_count(double value);   /* "12,345" */
Phrase number_percent(double share); /* "62.5%" */
Phrase number_points(double share);  /* "+12.5" */
Phrase number_p(double value);       /* "0.031", "<0.001" */
Phrase number_seconds(double value);
Phrase number_size(double bytes);

/* Of an object's member; and of its `interval`, as "LOW to HIGH". */
Phrase number_member(NumberFormat format, const cJSON *object, const char *key);
Phrase number_interval(NumberFormat format, const cJSON *object);
/* "1 task", "2 tasks" */
Phrase number_counted(double count, const char *noun);

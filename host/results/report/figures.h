/* Numbers as a report words them. One that is not known is a dash. */
#pragma once

#include "util/json.h"
#include "util/text.h"

typedef Phrase (*Figure)(double value);

Phrase figure_count(double value);   /* "12,345" */
Phrase figure_percent(double share); /* "62.5%" */
Phrase figure_points(double share);  /* "+12.5" */
Phrase figure_score(double value);   /* "0.625" */
Phrase figure_change(double value);  /* "+0.125" */
Phrase figure_p(double value);       /* "0.031", "<0.001" */
Phrase figure_seconds(double value);
Phrase figure_dollars(double value);

/* Of an object's member; and of its `interval`, as "LOW to HIGH". */
Phrase figure_member(Figure figure, const cJSON *object, const char *key);
Phrase figure_interval(Figure figure, const cJSON *object);
/* "1 task", "2 tasks" */
Phrase figure_counted(double count, const char *noun);

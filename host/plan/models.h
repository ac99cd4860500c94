/* Providers, prices and budgets, as a plan's trials use them. */
#pragma once

#include "plan/plan.h"

/* Completes the experiment's providers, prices and budgets from the built-in ones and the price
 * files, and checks what its arms and tasks want to reach. */
bool plan_settle_access(Plan *plan, Error *error);

/* Members of `budget`, which may be NULL, replace those of the run's. */
void plan_change_budget(Plan *plan, const cJSON *budget);

/* Adds the provider, the models with their prices and the run's budget to a link's terms
 * (gateway/protocol.h). */
bool plan_add_model_terms(const Plan *plan, const char *provider, const Strings *models,
                          cJSON *config, Error *error);

/* The same for an arm, with the trial's budget and the source of its steps. */
bool plan_add_arm_terms(const Plan *plan, const Arm *arm, cJSON *config, Error *error);
/* The same for the judge that a task's verifier says it will ask, if any. */
bool plan_add_judge_terms(const Plan *plan, const Task *task, cJSON *config, Error *error);
const char *plan_arm_api(const Plan *plan, const Arm *arm);        /* NULL without a provider */
cJSON *plan_provider_host(const Plan *plan, const char *provider); /* text, or null for NULL */
/* For `check`. Nothing if no arm has a provider. */
void plan_print_budgets(const Plan *plan, FILE *out);

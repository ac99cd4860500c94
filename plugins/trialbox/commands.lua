-- The commands of `trialbox`, with their options and help. The man page and completion come from these too.
--
-- This file is read only by the build, where host/build/make-commands turns it into a table for C. So `exec` and
-- `--help` load no Lua.

--- How it is written, such as "-j, --jobs N", and its help. With no word after its name it is a switch.
---@alias trialbox.Option [string, string]

---@class trialbox.Subcommand
---@field name string one word, or two as in "library add"
---@field operands? string which also says how many there may be: "[A]" is optional, and "A..." may be repeated
---@field summary string
---@field details? string
---@field options? (trialbox.Option|trialbox.Option[])[]
---@field run? string its function in host/cli/command.h, if that returns an exit status
---@field act? string or if it only succeeds or fails
---@field takes_program? boolean options end at the first operand
---@field failure? integer the exit status for any error of trialbox's own

local VERBOSE = { "--verbose", "show each step on standard error" }
local JOBS = { "-j, --jobs N", "trials at once (default: as many as fit)" }
local BUDGET = { "--budget KEY=N", "change the run's budget of calls, tokens or cost; may be repeated" }
local DRIFT = { "--allow-drift", "go on where the pins can't be held, and drop the label" }
local CLEAN = { "--clean", "afterwards remove what other machines hold of the run" }
local FAIL_UNDER = { "--fail-under RATE", "exit with 1 if an arm's pass rate is lower, as in 80%" }
local NO_SOLVE = { "--no-solve", "spend money without first proving the tasks" }
local FILE = { "--file FILE", "the experiment, if it has moved" }
local NEW_FOLDER = { "-o, --out DIR", "the new run's folder" }
local CLUSTER = { "--cluster KEY", "count tasks with the same repo, or other key, as one unit" }
local PINS = { "--pins", "show the digests and versions of what was used" }
local LISTING_FORMAT = { "--format FORMAT", "text (default) or jsonl" }
local DRY_RUN = { "-n, --dry-run", "only say what would go" }
local IMAGE_NAME = { "-t, --tag NAME", "a name for the image; may be repeated" }

-- For the commands that load an experiment.
local SELECTION = {
  { "--task ID", "only these tasks; a pattern such as 'sort-*' works; may be repeated" },
  { "--tag TAG", "only tasks with this tag" },
  { "--agent ID", "only arms of this agent" },
  { "--model NAME", "only arms of this model" },
  { "--treatment ID", "only arms of this treatment" },
  { "--limit N", "only the first N tasks" },
  { "--trials N", "repeat each task and arm N times" },
}

-- For the commands whose trials can go elsewhere.
local TARGET = {
  { "--on TARGET", "where the trials run: local, slurm or ssh://HOST" },
  { "--partition NAME", "Slurm's partition" },
  { "--account NAME", "Slurm's account" },
  { "--sbatch OPTION", "passed on to sbatch, as in --sbatch=--qos=low; may be repeated" },
  { "--workers N", "at most N Slurm jobs, each with -j trials at once (default: 1000)" },
  { "--detach", "return once the run has been sent off" },
  CLEAN,
}

-- For the commands that read a part of a run.
local FILTERS = {
  { "--task ID", "only this task" },
  { "--tag TAG", "only tasks with this tag" },
  { "--agent ID", "only this agent" },
  { "--model NAME", "only this model" },
  { "--treatment ID", "only this treatment" },
}

-- For `exec` and `shell`.
local SANDBOX = {
  { "--repo REPO", "start from a repo: a path, URL or library name" },
  { "--ref REF", "the repo's branch, tag or commit (default: its HEAD)" },
  { "--fixture PATH[:AT]", "add a file, folder or archive, at AT if given; may be repeated" },
  { "--image NAME", "start from one of your images, with its variables, folder and user" },
  { "--workdir PATH", "the workspace's path (default: the image's, or /workspace)" },
  { "--user USER", "run as this user of the image: NAME or UID[:GID]" },
  { "--root", "run as the sandbox's root" },
  { "--memory SIZE", "limit memory (default: 2G)" },
  { "--cpus N", "limit CPUs (default: 1)" },
  { "--pids N", "limit processes and threads (default: 1024)" },
  { "--disk SIZE", "limit what can be written (default: 2G)" },
  { "--time TIME", "limit the time (default: 30m; for shell, the site's cap)" },
  { "--scratch KIND", "where writes go: disk (default) or memory" },
  { "--shared NAME", "mount a shared folder of the site under /shared; may be repeated" },
  { "--allow HOST", "let it reach this host (default: none); may be repeated" },
  { "--experiment FILE", "start as a task of this experiment does, in place of the above" },
  { "--task ID", "that task" },
  { "--treatment ID", "its treatment (default: the first)" },
  { "--trial DIR TRIAL", "open a run's trial as its agent left it, in place of the above" },
  { "--start", "open that trial as it began" },
  { "--verifier", "open that trial as its verifier saw it" },
  { "--allow-drift", "open that trial even where its pins can't be held" },
  { "-e, --env NAME=VALUE", "set a variable; may be repeated" },
  VERBOSE,
}

---@type trialbox.Subcommand[]
local experiments = {
  {
    name = "branch", operands = "DIR TRIAL", run = "cli_branch",
    summary = "Replay a trial up to a step at no cost, and go on live from there",
    details = "The model's reply that made the step is the first to be asked for anew. A replay that has diverged "
      .. "before then is not counted. The result is a run of its own.",
    options = {
      { "--at STEP", "a step's number; or all, for the chance of passing along the trial" },
      NEW_FOLDER,
      { "--model NAME", "send the live calls to this model of the same provider" },
      { "--say TEXT", "add this message from the user at the step" },
      { "--trials N", "trials from each step (default: 1, or 5 with --at all)" },
      { "--points N", "with --at all, sample at most N steps (default: 8)" },
      { "-y, --yes", "with --at all, spend without asking" },
      BUDGET, DRIFT, JOBS, NO_SOLVE, VERBOSE,
    },
  },
  {
    name = "cancel", operands = "DIR", act = "cli_cancel",
    summary = "End a run on Slurm or over ssh",
    details = "Finished trials are kept, and `resume` runs the others.",
    options = {
      CLEAN,
      { "--abandon", "give up on machines that can't be reached" },
    },
  },
  {
    name = "check", operands = "FILE", act = "cli_check",
    summary = "Validate an experiment and print its plan",
    options = {
      { "--solve", "prove that solutions pass and doing nothing fails" },
      { "--live", "make a small paid call to each model, and say how it went" },
      JOBS, SELECTION, VERBOSE,
    },
  },
  {
    name = "extend", operands = "DIR", run = "cli_extend",
    summary = "Add the tasks, arms and repeats that the experiment has now and a run lacks",
    details = "Earlier trials keep their ids. If one of them would be another trial now, it stops and names the "
      .. "key. Filters choose among what is added.",
    options = {
      FILE,
      { "--redo", "run the trials that have changed again; both are kept" },
      JOBS, SELECTION, TARGET, BUDGET, DRIFT, FAIL_UNDER, NO_SOLVE, VERBOSE,
    },
  },
  {
    name = "init", operands = "[DIR]", act = "cli_init",
    summary = "Write a starter experiment, which needs no key or network",
    options = { { "--example NAME", "starter (default), shop, jsonl, commits, sdk or dataset" } },
  },
  {
    name = "pack", operands = "DIR|FILE", act = "cli_pack",
    summary = "Write one file from which a teammate starts the same trials",
    details = "It takes a run's folder or an experiment. The pack holds all inputs, hidden tests and solutions, "
      .. "and no result or secret.",
    options = {
      { "-o, --out FILE", "the pack (default: NAME.pack)" },
      { "--no-guess", "let through what only looks like a secret" },
    },
  },
  {
    name = "regrade", operands = "DIR", run = "cli_regrade",
    summary = "Grade a run's recorded changes again, with the verifiers as they are now",
    details = "No agent runs, and the earlier grades are kept.",
    options = { JOBS, FILE, NO_SOLVE, VERBOSE },
  },
  {
    name = "rerun", operands = "DIR|PACK", run = "cli_rerun",
    summary = "Repeat a run from its pins, or start a pack",
    details = "It uses the experiment and its inputs as they were when that run began, or else stops and names "
      .. "what drifted. A pack's Lua runs with your rights.",
    options = {
      NEW_FOLDER,
      { "--replay", "serve the recorded model replies: no key, no cost" },
      DRIFT,
      { "--pass NAME", "let a pack use this variable or file of yours; may be repeated" },
      { "-y, --yes", "run a pack's Lua without asking" },
      JOBS, NO_SOLVE, VERBOSE,
    },
  },
  {
    name = "resume", operands = "DIR", run = "cli_resume",
    summary = "Run the trials that a run still lacks",
    details = "It uses the experiment, commits and fixtures as they were when the run began.",
    options = {
      JOBS, TARGET, BUDGET, DRIFT,
      { "--retry-errors", "also run again the stage that broke in each error" },
      NO_SOLVE, VERBOSE,
    },
  },
  {
    name = "run", operands = "FILE", run = "cli_run",
    summary = "Run an experiment",
    details = "It exits with 0 when every trial finished and none was an error.",
    options = {
      { "-o, --out DIR", "the run's folder (default: runs/NAME-DATE-TIME)" },
      JOBS, SELECTION, TARGET, BUDGET, FAIL_UNDER, NO_SOLVE, VERBOSE,
    },
  },
  {
    name = "watch", operands = "DIR", run = "cli_watch",
    summary = "Show a run as it goes, and bring back its results",
    details = "Ctrl-C ends only the view. Otherwise it exits as `run` would have.",
    options = { CLEAN, FAIL_UNDER },
  },
}

---@type trialbox.Subcommand[]
local results = {
  {
    name = "compare", operands = "A B", act = "cli_report",
    summary = "List what differs between two runs, and compare their arms",
    details = "Each arm of B is compared with the same arm of A, or else with A's first.",
    options = {
      { "--format FORMAT", "text (the default), json, markdown or your own" },
      CLUSTER, PINS, FILTERS,
    },
  },
  {
    name = "export", operands = "DIR [TRIAL]", run = "cli_export",
    summary = "Print a trial or a run for other tools",
    details = [[
atif is the Agent Trajectory Interchange Format, version 1.8, and needs a TRIAL.
swebench is a predictions.jsonl for SWE-bench's harness, of one arm and repeat.]],
    options = {
      { "--format FORMAT", "atif (the default), swebench or your own" },
      FILTERS,
      { "--repeat N", "only the Nth trial of each task and arm" },
    },
  },
  {
    name = "gc", run = "cli_gc",
    summary = "Delete runs past the site's retention, and all in your store that no run needs",
    details = "It is safe beside other commands, and exits with 1 if the store stays over its limit.",
    options = {
      { "--older-than TIME", "also delete runs that ended this long ago, as in 30d" },
      { "--max-size SIZE", "a lower limit for the store than the site's" },
      { "--verify", "then read every file of the store, to find any damage" },
      DRY_RUN,
      { "--user USER", "for root: that user's store and runs" },
      { "--all-users", "for root: everyone's" },
      { "--clear", "empty the store, whatever runs and images need" },
    },
  },
  {
    name = "report", operands = "DIR", act = "cli_report",
    summary = "Compare a run's arms: pass rates, differences, failures and cost",
    details = "For a page to open in a browser: trialbox report DIR --format html >report.html",
    options = {
      { "--format FORMAT", "text (the default), json, markdown, html, junit or your own" },
      { "--baseline ARM", "the arm to compare the others with, if not the first" },
      CLUSTER, PINS,
      { "--fail-under RATE", "exit with 1 if an arm's pass rate is under 0.8, say" },
      { "--detail SIZE", "the room in a page for the trials' files, compressed (128M)" },
      FILTERS,
    },
  },
  {
    name = "results", operands = "DIR", run = "cli_results",
    summary = "Print a row for each finished trial",
    details = "A filter that is given several times keeps the rows that match any of its values.",
    options = {
      { "--format FORMAT", "jsonl (the default), csv, records or your own" },
      FILTERS,
      { "--status STATUS", "only passed, failed, ungraded or error" },
      { "--limit N", "at most this many rows" },
    },
  },
  {
    name = "rm", operands = "[DIR...]", run = "cli_rm",
    summary = "Delete runs, and all in your store that only they used",
    details = "A run's whole folder goes. The experiment's own files are never touched.",
    options = {
      { "-e, --experiment NAME", "all runs of the experiment with this name or file" },
      { "--only-here", "leave what other machines hold of them" },
      DRY_RUN,
    },
  },
  {
    name = "show", operands = "DIR TRIAL", run = "cli_show",
    summary = "Print one trial's prompt, steps, output and diff",
    details = "TRIAL is the id of a result row, such as t07, or its number.",
    options = {
      { "--diff", "only the diff, fit for `git apply`" },
      { "-f, --follow", "print its steps as they come, and then its verdict" },
    },
  },
}

---@type trialbox.Subcommand[]
local sandboxes = {
  {
    name = "exec", operands = "-- COMMAND...", run = "cli_exec", takes_program = true, failure = 125,
    summary = "Run one command in a fresh sandbox",
    details = "It exits with the command's status, 124 if time ran out, or 125 if trialbox failed.",
    options = { SANDBOX },
  },
  {
    name = "serve", act = "cli_serve",
    summary = "Serve sandboxes to a program, in JSON lines on standard input and output",
    details = "Every sandbox ends when its input does, or the program that started it.",
  },
  {
    name = "shell", operands = "[-- COMMAND...]", run = "cli_exec", takes_program = true, failure = 125,
    summary = "Open a shell, or run a program, on a terminal in a fresh sandbox",
    options = { SANDBOX },
  },
}

---@type trialbox.Subcommand[]
local inputs = {
  {
    name = "image build", operands = "[NAME] [PATH]", act = "cli_image_build",
    summary = "Make an image from a Dockerfile or a Debian suite",
    details = [[
PATH is a Dockerfile, or the context: the folder that COPY sees (default: here).
With no name, the image is named after that folder, or debian:SUITE.
  trialbox image build app .
  trialbox image build base --debian bookworm --include python3,git]],
    options = {
      IMAGE_NAME,
      { "-f, --file PATH", "the Dockerfile (default: Dockerfile in the context; - for input)" },
      { "--build-arg NAME=VALUE", "set an ARG; may be repeated" },
      { "--target STAGE", "build this stage, not the last" },
      { "--swap REF=IMAGE", "use your IMAGE where FROM names REF (* for any); may be repeated" },
      { "--allow HOST", "let RUN and ADD reach only this host; may be repeated (default: all that the site allows)" },
      { "--offline", "let RUN and ADD reach no host" },
      { "--debian SUITE", "build a Debian suite, such as bookworm, in place of a Dockerfile" },
      { "--include PACKAGES", "further packages for it, with commas between them" },
      { "--mirror URL", "its mirror (default: the one in this machine's apt sources)" },
      { "--keyring PATH", "the keys that sign the mirror (default: Debian's)" },
      { "--no-cache", "take every step again, and download again" },
      { "--memory SIZE", "limit each command's memory (default: 4G, within the site's cap)" },
      { "--cpus N", "limit its CPUs (default: up to 8)" },
      { "--pids N", "limit its processes and threads (default: 4096)" },
      { "--disk SIZE", "limit what it can write (default: up to 16G)" },
      { "--time TIME", "limit the whole build (default: 1h for each command)" },
      VERBOSE,
    },
  },
  {
    name = "image freeze", operands = "[NAME]", act = "cli_image_freeze",
    summary = "Make an image of the system base as it is now",
    details = "It copies what everyone may read of /usr. The default name is system-DATE.",
    options = {
      IMAGE_NAME,
      { "--exclude PATTERN", "leave out such paths as /usr/share/doc; may be repeated" },
      VERBOSE,
    },
  },
  {
    name = "image import", operands = "SOURCE [NAME]", act = "cli_image_import",
    summary = "Make an image from an archive, a folder or a registry",
    details = [[
SOURCE is a tar archive (- for standard input) or a folder, which holds a root file
system, an OCI layout or what `docker save` wrote. Anything else is a reference
such as debian:12 or docker://registry.example.org/app:1, which skopeo pulls.
With no NAME, the image is named after its source.]],
    options = {
      IMAGE_NAME,
      { "--choose NAME", "which image, of an archive that holds several" },
      { "--insecure", "let a registry use HTTP, or any certificate" },
      VERBOSE,
    },
  },
  {
    name = "image list", act = "cli_image_list",
    summary = "List your images",
    details = "SIZE counts every file, also those that images share on disk.",
    options = {
      { "-a, --all", "also those with no name, such as cached steps" },
      LISTING_FORMAT,
    },
  },
  {
    name = "image remove", operands = "IMAGE...", act = "cli_image_remove",
    summary = "Remove images",
    details = [[
IMAGE is a name or an id. One that a run or another name needs loses only this name.
The cached steps of builds go with `trialbox gc`.]],
  },
  {
    name = "image tag", operands = "IMAGE NAME", act = "cli_image_tag",
    summary = "Give an image a further name",
    details = "FROM takes an image of yours, if you have one of that name, and pulls nothing.",
  },
  {
    name = "library add", operands = "NAME REPO", act = "cli_library_add",
    summary = "Give a repo's URL or path a name that experiments can use",
    options = { { "--ref REF", "the ref for those who name none" } },
  },
  {
    name = "library list", act = "cli_library_list",
    summary = "List your named repos",
  },
  {
    name = "library remove", operands = "NAME", act = "cli_library_remove",
    summary = "Forget a name",
  },
}

---@type trialbox.Subcommand[]
local site = {
  {
    name = "doctor", run = "cli_doctor",
    summary = "Check that this machine can run trials, and say how to mend it",
    details = "It needs no privilege, and exits with 1 if a check fails.",
  },
  {
    name = "drain", operands = "[on|off]", run = "cli_in_lua",
    summary = "Hold new trials back for maintenance, or show whether they are",
    details = "Only root may switch it. It stays as it is across a reboot.",
    options = { { "--wait", "return only when no trial is left" } },
  },
  {
    name = "kill", operands = "[ID...]", run = "cli_in_lua",
    summary = "End live trials at once",
    details = "A run goes on with its next trials. To end the run, signal the PID that ps shows.",
    options = {
      { "--all", "all that ps lists; for root, everyone's" },
      { "--user USER", "all of one user's" },
    },
  },
  {
    name = "policy check", operands = "[FILE]", run = "cli_in_lua",
    summary = "Check a site policy with the helper's own parser",
    details = "With no FILE, it checks the installed one. It needs no privilege.",
    options = { { "--strict", "exit with 1 on a warning too" } },
  },
  {
    name = "policy explain", operands = "[USER]", run = "cli_in_lua",
    summary = "Show what the policy grants you, or another user",
    details = "It exits with 1 if the user would be refused.",
    options = { { "--policy FILE", "a policy other than the installed one" } },
  },
  {
    name = "ps", run = "cli_in_lua",
    summary = "List your live trials; for root, everyone's",
    details = "Amounts are what a trial has reserved. PID is the program that started it.",
    options = { LISTING_FORMAT },
  },
  {
    name = "usage", run = "cli_in_lua",
    summary = "Show what you hold now, beside your totals; for root, each user",
    details = "Each OF is the lowest of the user's total, their rule's pool and the site's total.",
    options = { LISTING_FORMAT },
  },
  {
    name = "worker", operands = "WORD...", act = "cli_worker",
    summary = "Work for a run in a Slurm job or over ssh (not run by hand)",
  },
}

---@type { title: string, commands: trialbox.Subcommand[] }[]
return {
  { title = "Experiments", commands = experiments },
  { title = "Results", commands = results },
  { title = "Sandboxes", commands = sandboxes },
  { title = "Inputs", commands = inputs },
  { title = "Site", commands = site },
}

---@meta
-- The API, for editors. `make reference` brings it up to date, and writes docs/lua.md from it.
-- luacheck: no max line length

--- What `require "trialbox"` returns.
---@class trialbox
---@field experiment fun(experiment: trialbox.Experiment): trialbox.Experiment # What an experiment's file returns
---@field hook fun(hook: trialbox.Hook): trialbox.Hook # A hook of your own
---@field compose fun(path: trialbox.Strings, options?: trialbox.ComposeOptions): trialbox.Environment # The environment of a [Compose file](compose.md)
---@field harbor fun(path: trialbox.Strings, options?: trialbox.HarborOptions): trialbox.Task[] # The tasks in [Harbor task folders](harbor.md)
---@field swebench fun(path: string, options?: trialbox.SwebenchOptions): trialbox.Task[] # The tasks in a file of [SWE-bench's rows](swebench.md)
---@field agents trialbox.Agents # Built-in agents, and your own
---@field fixtures trialbox.Loaders # Loaders of data files
---@field graders trialbox.Graders # Ready-made verifiers
---@field hooks trialbox.Hooks # Ready-made hooks
---@field read fun(path: string): string # A file's contents, unpacked if gzipped. The run keeps a copy, which it would not with `io.open`.
---@field glob fun(pattern: string, folder?: string): string[] # The paths that match a shell pattern, sorted. The pattern starts in `folder`, whose name is taken literally. The run keeps the list.
---@field pin fun(key: string, make: fun(): string): string # The text that `make` gave when the run began. `resume` and `rerun` do not call it again.
---@field load fun(path: string, format: "text"|"csv"|"json"|"jsonl", options?: trialbox.CsvOptions): any # A UTF-8 file, by its format. Text comes with no BOM, and with `\n` as its line ends.
---@field json trialbox.Json # JSON as text
---@field null lightuserdata # JSON's `null` in a list. In an object, a null member is absent.
---@field options fun(name: string, options: any, known: string[]): any # Checks that a plugin was given a table with no unknown key, and returns it
---@field positive fun(name: string, value: any): number # Checks that an option is a number above 0, and returns it
---@field fail fun(message: string) # Raises an error at the line of the user's file that led here
---@field quote fun(word: string): string # A word as `sh` must see it to take it literally
---@field join fun(...: any): any[] # A new list with the items of all. One item counts as a list of one, and `nil` as an empty one.
---@field keys fun(map: table<string, any>): string[] # A table's keys, sorted. The order of `pairs` differs from run to run.
---@field built_in string # The folder of the built-in plugins

--- `tb.agents`. See [Agents](agents.md).
---@class trialbox.Agents
---@field command fun(agent: trialbox.Agent): trialbox.Agent # A command, which gets the prompt on standard input
---@field lua fun(agent: trialbox.Agent): trialbox.Agent # A function that drives the sandbox
---@field solution fun(options?: { id?: string }): trialbox.Agent # Runs each task's `solution`
---@field claude_code fun(options: trialbox.AgentProgramOptions): trialbox.Agent # Claude Code
---@field codex fun(options: trialbox.AgentProgramOptions): trialbox.Agent # Codex
---@field gemini_cli fun(options: trialbox.AgentProgramOptions): trialbox.Agent # Gemini CLI
---@field opencode fun(options: trialbox.OpencodeOptions): trialbox.Agent # OpenCode
---@field shell fun(options: trialbox.ShellOptions): trialbox.Agent # A model in a loop with one tool
---@field [string] function # The module `trialbox/agents/NAME.lua` of any plugin folder

--- `tb.fixtures`. See [Inputs](inputs.md#data-files).
---@class trialbox.Loaders
---@field csv fun(path: string, options?: trialbox.CsvOptions): table<string, string>[] # Rows, keyed by the header
---@field json fun(path: string): any # The file's value
---@field jsonl fun(path: string): any[] # A value for each line that is not blank
---@field toml fun(path: string): table # The table in a TOML 1.0 file. Dates and times stay text.
---@field [string] function # The module `trialbox/fixtures/NAME.lua` of any plugin folder

--- `tb.graders`. See [Grading](grading.md#test-graders).
---@class trialbox.Graders
---@field junit fun(options: trialbox.JunitOptions): trialbox.Verifier # Grades by a test runner's JUnit report
---@field pytest fun(options?: trialbox.PytestOptions): trialbox.Verifier # Grades by pytest
---@field rubric fun(options: trialbox.RubricOptions): trialbox.Verifier # Has a model score the work
---@field [string] function # The module `trialbox/graders/NAME.lua` of any plugin folder

--- `tb.hooks`. See [Hooks](hooks.md).
---@class trialbox.Hooks
---@field blocked_network fun(): trialbox.Hook # Marks commands that found no way to the network
---@field loops fun(options?: { times?: integer, stop?: boolean }): trialbox.Hook # Marks a round of tool calls that repeats
---@field missing_tools fun(): trialbox.Hook # Marks programs and libraries that were not found
---@field peeking fun(options?: { patterns?: string[] }): trialbox.Hook # Marks looks at hidden tests, the solution or git history
---@field repeated_failures fun(options?: { times?: integer }): trialbox.Hook # Marks a command that keeps failing
---@field stalls fun(options?: { seconds?: number }): trialbox.Hook # Marks a long time with no step
---@field [string] function # The module `trialbox/hooks/NAME.lua` of any plugin folder

--- `tb.json`.
---@class trialbox.Json
---@field decode fun(text: string): any, string? # The value, or `nil` and why not
---@field encode fun(value: any): string # One line, with keys sorted

---@alias trialbox.Command string|string[] # A string is run by `sh -c`; a list is an argv
---@alias trialbox.Strings string|string[] # One text, or a list
---@alias trialbox.Variables table<string, string|number|boolean> # Environment variables
---@alias trialbox.Size string # Such as `"512M"` or `"2G"`, in powers of 1024
---@alias trialbox.Time string|number # Such as `"90s"` or `"1h30m"`. A number is seconds.
---@alias trialbox.Work fun(sandbox: trialbox.Sandbox, trial: trialbox.Trial): any, any # An agent, solution or verifier in Lua
---@alias trialbox.Files string|(string|trialbox.Fixture|trialbox.Repo)[] # A path, or a list of fixtures and repos
---@alias trialbox.Secrets table<string, trialbox.Secret|false> # By the variable's name in the sandbox. `false` removes one.

--- See [Agents](agents.md#tools-skills-and-mcp-servers).
---@class trialbox.McpServer
---@field run? trialbox.Command # A server on standard input and output, in the sandbox
---@field files? string # A folder, in which `run` starts
---@field env? trialbox.Variables # For `run`
---@field url? string # In place of the others: a server that speaks streamable HTTP
---@field sse? boolean # The `url` speaks the older SSE transport, which Codex lacks

---@class trialbox.Verdict
---@field passed? boolean # Default: whether `score` reaches `pass_score`
---@field score? number # Default: 1 or 0, by `passed`
---@field scores? table<string, number> # Up to 100 more
---@field reason? string # Kept in the result
---@field judged? string[] # The names of the scores that a model gave

---@class trialbox.Step
---@field kind "reasoning"|"message"|"tool_call"|"tool_result"|"prompt" # What it is. Only trialbox adds a `prompt`.
---@field text string # What was thought, said, run or printed
---@field index? integer # From 1
---@field time? number # Seconds since the agent began
---@field tool? string # The tool's name
---@field input? any # The tool's arguments
---@field call_id? string # The same in a call and its result
---@field exit_code? integer # Of a result
---@field is_error? boolean # Of a result
---@field turn? string # Of a prompt: the id of the task's [turn](turns.md)

--- Part of the conversation that a simulated user is given.
---@class trialbox.Message
---@field role "user"|"assistant" # Who said it
---@field text string # What was said

--- What hooks, agents and verifiers are given.
---@class trialbox.Trial
---@field id string # Such as `t07`
---@field task string # The task's id
---@field agent string # The agent's id
---@field model? string # The arm's model
---@field api? string # That of the agent's provider
---@field treatment string # The treatment's id
---@field trial integer # The repeat, from 1
---@field prompt string # All that the agent is told
---@field task_prompt string # The same without the treatment's part
---@field turn? integer # For an agent that gets [several prompts](turns.md): the number of this one
---@field continuing? boolean # Its prompt is only the new message of a conversation
---@field workdir string # The workspace's path
---@field meta table # The task's
---@field answer string # For a verifier: the agent's last message
---@field ignored_changes string[] # For a verifier: changes that did not reach it
---@field control? string # For a verifier: the name of the [control](verdicts.md#controls), if this run is one
---@field step fun(self, kind: string|trialbox.Step, text?: string) # Adds a step
---@field friction fun(self, text: string) # Marks friction at the latest step. A trial keeps 200.
---@field annotate fun(self, key: string, value?: any) # Adds to the result's `notes`: up to 100 of 16 KiB each
---@field model_ending fun(self): string?, integer # `"refusal"`, `"length"` or `"malformed_call"`, if the model's last reply [ended so](models.md#how-a-call-ends); and a number that grows with each such reply
---@field ask fun(self, question: trialbox.Question): string # Asks a model, as a [judge](models.md#model-judged-scores)
---@field stop fun(self, reason?: string) # Ends the agent. The trial is still verified.
---@field error fun(self, text: string) # Makes the trial an `error`, for a cause outside the agent. It does not return.
---@field [any] any # A plugin's own state

--- What agents and verifiers are given. Relative paths are in the workspace.
---@class trialbox.Sandbox
---@field run fun(self, command: trialbox.Command, options?: trialbox.RunOptions): trialbox.RunResult # Runs a command. Its background processes live on.
---@field read fun(self, path: string): string?, string?, string? # A file of up to 256 MiB; or `nil`, why not, and the error's name, such as `"ENOENT"`
---@field write fun(self, path: string, contents: string) # Writes a file, and makes its folders
---@field time_left fun(self): number # Seconds
---@field reset fun(self) # For a verifier: a fresh sandbox without the agent's changes, and its whole time again

---@class trialbox.RunResult
---@field ok boolean # Whether `exit_code` is 0
---@field exit_code integer # 128 and more for a signal
---@field stdout string # Up to the `output` limit
---@field stderr string # Likewise
---@field timed_out boolean # Whether it was killed for its `time`

---@class trialbox.ModelAgentOptions
---@field models trialbox.Strings # An arm is made for each
---@field id? string # Default: the agent's name
---@field provider? string # Default: its maker
---@field extra_models? trialbox.Strings # Further models that it may call
---@field version? string # An exact one
---@field effort? string|integer # A word such as `"high"`, or a budget in tokens
---@field env? trialbox.Variables # For the agent alone
---@field files? trialbox.Files # They appear at `/agent`

---@class trialbox.AgentProgramOptions: trialbox.ModelAgentOptions
---@field args? string[] # Further arguments for the program
---@field node? string # A Node.js to bring along: the folder that holds `bin/node`

---@class trialbox.OpencodeOptions: trialbox.AgentProgramOptions
---@field api? "openai-chat"|"openai-responses" # Which to use with a provider that has both
---@field ripgrep? string # The program to bring along. Default: the `rg` on your `PATH`.

---@class trialbox.ShellOptions: trialbox.ModelAgentOptions
---@field system? string # The system prompt
---@field params? table<string, any> # For each request: `temperature`, `seed`, `max_tokens`, and other keys in the API's own words
---@field command_time? trialbox.Time # The limit for one command. Default 5 minutes.
---@field api? "openai-chat"|"openai-responses" # Which to use with a provider that has both

--- All but the first go to the [Verifier](#verifier).
---@class trialbox.TestOptions
---@field must_pass? trialbox.Strings # The ids of the tests that decide. Default: all.
---@field files? trialbox.Files # Hidden files
---@field changes? trialbox.Strings # Patterns: only these changes reach the tests
---@field protect? trialbox.Strings # Patterns: no change to these does, beside those to tests
---@field env? trialbox.Variables # For the tests
---@field time? trialbox.Time # Their limit

---@class trialbox.JunitOptions: trialbox.TestOptions
---@field run trialbox.Command # Runs the tests, and writes their report to `$TRIALBOX_JUNIT`
---@field report? string # Or to this path, this folder, or the files of this pattern

---@class trialbox.PytestOptions: trialbox.TestOptions
---@field args? trialbox.Strings # pytest's arguments, such as the tests to run
---@field python? string # Default `python3`

---@class trialbox.RubricOptions
---@field provider string # The judge's
---@field model string # The judge
---@field criteria string|table<string, string> # What good work does. Each name becomes a score.
---@field read? trialbox.Strings # Workspace files that the judge sees beside the answer
---@field pass_score? number # The least mean score that passes. Default 1.
---@field time? trialbox.Time # The verifier's limit

---@class trialbox.CsvOptions
---@field delimiter? string # By default it is taken from the header
---@field skip? integer # Lines above the header

--- See [Compose files](compose.md).
---@class trialbox.ComposeOptions
---@field main? string # The service in which the agent works. Default `main`.
---@field env? trialbox.Variables # What `${NAME}` sees
---@field secrets? trialbox.Secrets # The same, masked in the record
---@field profiles? trialbox.Strings # Those that are on
---@field ignore? trialbox.Strings # Keys of services to go without
---@field swap? table<string, string> # Local images, by the references that they stand for. `"*"` is any.
---@field network? trialbox.Allow # What services with a way out may reach. Default: nothing.
---@field build_network? trialbox.Allow # What builds may reach

--- See [Harbor tasks](harbor.md).
---@class trialbox.HarborOptions
---@field swap? table<string, string> # Local images, by the references that they stand for. `"*"` is any.
---@field build? boolean # Build the Dockerfile even where a task names a `docker_image`
---@field public public? trialbox.Strings # The hosts that stand for the public web. Default `"*"`.
---@field limits? trialbox.Limits # In place of the tasks' own
---@field container_limits? trialbox.Limits # For further containers, where their Compose file sets none
---@field max_limits? trialbox.Limits # A task's, verifier's or container's limit above these is lowered to them
---@field ignore? trialbox.Strings # Keys of Compose services to go without
---@field env? trialbox.Variables # What `${NAME}` sees
---@field secrets? trialbox.Secrets # The same, masked in the record
---@field reward? string # The name in `reward.json` that is the score
---@field pass_score? number # The least score that passes. Default 1.
---@field resume_trajectory? boolean # The agent keeps its conversation from one [step](turns.md#harbors-steps) to the next
---@field except? trialbox.Strings # Ids of tasks to leave out
---@field skip_unsupported? boolean # Leave out the tasks that can't run, and name them

--- See [SWE-bench](swebench.md).
---@class trialbox.SwebenchOptions
---@field only? trialbox.Strings # Ids of instances, or repos such as `"pallets/flask"`. Default: all rows.
---@field except? trialbox.Strings # The same, to leave out
---@field prompt? fun(row: table<string, any>): string # What the agent is told. Default: the row's `problem_statement`.
---@field swap? table<string, string> # Local images, by the references that they stand for. `"*"` is any.
---@field limits? trialbox.Limits # For these tasks, in place of the experiment's
---@field test_time? trialbox.Time # The limit for installing and testing. Default 30 minutes.
---@field test_hosts? trialbox.Strings # The [hosts](connections.md#hosts) that the tests may reach. Default: none.
---@field skip_unsupported? boolean # Leave out the rows that can't run, and name them

-- From here on, docs/make-lua-types writes this file from schema.lua.

--- See [Experiments](experiments.md).
---@class trialbox.Experiment: trialbox.Contribution
---@field name? string # Default: the file's name. *Left out of the digest: it names or chooses trials, and changes none.*
---@field trials? integer # Repeats of each task and arm. Default 1. *Left out of the digest: it names or chooses trials, and changes none.*
---@field verify? trialbox.Verifier|trialbox.Command|trialbox.Work # For the tasks that have none
---@field tasks trialbox.Task[] # What is to be done
---@field agents trialbox.Agent[] # Who does it
---@field treatments? trialbox.Treatment[] # What is varied. Default: one named `baseline`.
---@field hooks? trialbox.Hook[] # They watch every trial
---@field providers? table<string, trialbox.Provider> # By name
---@field prices? table<string, trialbox.Price> # By model. The digest covers those that a trial's budget in money depends on.
---@field budget? trialbox.Budgets # What may be spent on models

---@class trialbox.Budgets
---@field trial? trialbox.Budget # For each trial
---@field run? trialbox.Budget # For all together. *Left out of the digest: a trial that it stops has no result, and is run again.*

---@class trialbox.Price: trialbox.Rates
---@field long? trialbox.LongPrice # For calls with more input than its `above`

---@class trialbox.LongPrice: trialbox.Rates
---@field above integer # Tokens of input

--- US dollars for a million tokens.
---@class trialbox.Rates
---@field input number # Sent to the model
---@field output number # Written by it
---@field cached? number # Input read from its cache
---@field cache_write? number # Input written to its cache
---@field cache_write_hour? number # Input cached for an hour

--- See [Providers](providers.md).
---@class trialbox.Provider
---@field api? "anthropic"|"bedrock"|"cohere"|"gemini"|"openai"|"openai-chat"|"openai-responses"|"vertex" # What it speaks
---@field url? string # The base URL, with any query
---@field key_env? string # The variable that holds your key. *Left out of the digest: it says only where a secret is kept.*
---@field key_file? string # Or the file. *Left out of the digest: it says only where a secret is kept.*
---@field key_header? string # The header that carries the key. Default: the API's own.
---@field headers? table<string, string> # Further headers for each call
---@field credentials? "aws"|"entra"|"google" # In place of a key: [a cloud's own](clouds.md#credentials). *Left out of the digest: it says only where a secret is kept.*
---@field region? string # Of Bedrock or Vertex
---@field project? string # Of Vertex
---@field concurrency? integer # The most calls at once. Default 256. *Left out of the digest: it says only where or how soon trials run.*
---@field retries? integer # Further tries of a failed call. Default 6.

---@class trialbox.Treatment: trialbox.Contribution
---@field id string # Its name in results
---@field prompt? string # Added after the task's
---@field hooks? trialbox.Hook[] # They watch its trials, after the experiment's
---@field tools? table<string|integer, string|{ text: string }> # Programs for `PATH`
---@field skills? trialbox.Strings # Folders that hold a `SKILL.md`
---@field mcp? table<string, trialbox.McpServer> # By name

--- See [Plugins](plugins.md#hooks).
---@class trialbox.Hook
---@field on_start? fun(trial: trialbox.Trial) # Before the agent starts
---@field on_step? fun(trial: trialbox.Trial, step: trialbox.Step) # At each step, as it comes
---@field on_finish? fun(trial: trialbox.Trial, result: table) # With the [result row](run-folder.md#result-rows), before it is recorded

---@class trialbox.Agent
---@field id? string # Its name in results. `tb.agents` gives a default.
---@field run? trialbox.Command|trialbox.Work # The agent itself
---@field solves? boolean # Run the task's `solution` in place of `run`
---@field files? trialbox.Files # They appear at `/agent`, which is on `PATH`
---@field env? trialbox.Variables # For the agent alone
---@field venv? string # A Python venv for the [agent alone](agents.md#your-own-python-agent)
---@field conda? string # A conda environment, likewise
---@field provider? string # Whose models it may call
---@field program? string # Set by `tb.agents` for a [subscription](providers.md#subscriptions): the program that it is
---@field models? trialbox.Strings # An arm is made for each
---@field extra_models? trialbox.Strings # Further models that it may call
---@field continues? boolean # It recalls earlier [turns](turns.md#what-an-agent-gets), and gets only the new message
---@field steps? "reasoning"|"gateway"|"agent" # What the gateway adds to the steps: reasoning (default), all, or nothing

---@class trialbox.Task: trialbox.Contribution
---@field id string|integer # Its name in results
---@field prompt? string # What the agent is told
---@field verify? trialbox.Verifier|trialbox.Command|trialbox.Work # With none, a trial is `ungraded`
---@field solution? trialbox.Solution|trialbox.Command|trialbox.Work # For `check --solve` and `tb.agents.solution`
---@field turns? trialbox.Turn[] # Several prompts, in place of `prompt` and `solution`
---@field turn_score? "mean"|"last" # Which turns count: all (`"mean"`, the default), or the last
---@field simulated_user? trialbox.SimulatedUser|function # Answers the agent
---@field tags? trialbox.Strings # For `--tag`. *Left out of the digest: it names or chooses trials, and changes none.*
---@field meta? table # Your own data, for plugins and reports. It stays on the host.

--- Replies to the agent: a function, or a model. See [Turns](turns.md#a-user-who-answers).
---@class trialbox.SimulatedUser
---@field run? fun(trial: trialbox.Trial, message: string, conversation: trialbox.Message[]): string? # Returns the reply, or `nil` to end
---@field provider? string # One of the experiment's
---@field model? string # Plays the user
---@field prompt? string # Tells that model who the user is, and what they know and want
---@field replies? integer # The most after one prompt. Default 10.
---@field budget? trialbox.Budget # For its calls in one trial. Default: 5 million tokens.

--- One of a task's prompts. See [Turns](turns.md).
---@class trialbox.Turn
---@field id? string|integer # Its name in results. Default: its number.
---@field prompt string # What the agent is told
---@field new_conversation? boolean # The agent starts with no memory of earlier turns
---@field fixtures? (string|trialbox.Fixture)[] # Files that arrive before it
---@field setup? trialbox.TurnSetup|trialbox.Command # Runs after they have arrived
---@field time? trialbox.Time # The agent's limit. Default `limits.time`.
---@field verify? trialbox.Verifier|trialbox.Command|trialbox.Work # Grades the work as this turn leaves it
---@field min_score? number # Below this score, later turns don't count
---@field min_scores? table<string, number> # Likewise for named scores
---@field solution? trialbox.Solution|trialbox.Command|trialbox.Work # Does this turn. Its files appear at `/tmp/solution`.

---@class trialbox.TurnSetup
---@field run trialbox.Command # The command
---@field time? trialbox.Time # Its limit. Default 5 minutes.

---@class trialbox.Budget
---@field calls? integer # To models
---@field tokens? number # Input and output
---@field cost? number # US dollars

---@class trialbox.Solution
---@field run trialbox.Command|trialbox.Work # Does the task
---@field files? trialbox.Files # They appear at `/solution`, for it alone

--- See [Grading](grading.md).
---@class trialbox.Verifier
---@field run trialbox.Command|trialbox.Work # A command passes with status 0. A function returns a boolean, a score or a [Verdict](#verdict).
---@field files? trialbox.Files # Hidden files, at `/verify` by default
---@field changes? trialbox.Strings # Patterns: only these changes of the agent's reach it
---@field protect? trialbox.Strings # Patterns: no change to these does
---@field restore? trialbox.Strings # Patterns: those of these that were there stay as they were
---@field diff_only? boolean # Only the trial's diff reaches it: not `.git`, what git ignores, or other software
---@field sandbox? "fresh"|"same" # A new sandbox (default), or the agent's
---@field environment? trialbox.Environment # A [sandbox of its own](grading.md#a-verifier-with-its-own-environment)
---@field inputs? (string|trialbox.VerifierInput)[] # All of the trial's files that its own `environment` gets
---@field collect? (trialbox.Collect|trialbox.Command)[] # Commands that run first, in the trial's sandboxes
---@field clear? trialbox.Strings # Paths that are removed before `files` arrive
---@field clear_only_new? boolean # `clear` leaves a path that the task's start has
---@field public private? string # A new, empty folder that the agent's processes can't write to by that path
---@field user? string|integer # Who runs it
---@field network? trialbox.Allow # In place of the agent's hosts
---@field env? trialbox.Variables # For the verifier alone
---@field secrets? trialbox.Secrets # For the verifier alone
---@field artifacts? trialbox.Strings # Files and folders to keep from its sandbox
---@field judge? { provider: string, model: string } # Whom it will ask, so that this is checked before the run
---@field time? trialbox.Time # Default 10 minutes. Running past it fails.
---@field pass_score? number # The least score that passes. Default 1.
---@field controls? boolean # Whether it is also run [for comparison](verdicts.md#controls). Default: unless it has a judge or live service.
---@field test_grader? boolean # Set by the test graders, for which changes to tests are held back

--- A command that runs after the agent. If it fails, the trial is graded all the same.
---@class trialbox.Collect
---@field run trialbox.Command # The command
---@field container? string # Where it runs. Default `main`, the agent's sandbox.
---@field user? string|integer # Who runs it
---@field time? trialbox.Time # Its limit

---@class trialbox.VerifierInput
---@field path string # A file or folder. A relative path starts in the agent's workspace.
---@field container? string # Where it is. Default `main`, the agent's sandbox.
---@field exclude? trialbox.Strings # Patterns as in `.gitignore`: not these of a folder's files
---@field external_links? boolean # `false` leaves out the links that lead outside the inputs

--- What an experiment, a task and a treatment may each add, in that order.
---@class trialbox.Contribution
---@field environment? trialbox.Environment # Merged over those before it
---@field env? trialbox.Variables # Short for `environment.env`
---@field secrets? trialbox.Secrets # Short for `environment.secrets`
---@field artifacts? trialbox.Strings # Short for `environment.artifacts`
---@field repos? (string|trialbox.Repo)[] # A string is a `url`
---@field fixtures? (string|trialbox.Fixture)[] # A string is a `path`

--- See [Experiments](experiments.md#environments) and [Environments](environments.md).
---@class trialbox.Environment
---@field base? string|trialbox.Base # `"system"` (default), an image's name, or how to get one
---@field fixtures? (string|trialbox.Fixture)[] # They come before those of its experiment, task or treatment. *Left out of the digest: the files that it leads to are in it.*
---@field setup? trialbox.Setup|string|trialbox.Command[]|false # Runs once, and every trial starts from its outcome. `false` drops earlier ones.
---@field services? trialbox.Service[] # Started in the sandbox before the agent
---@field containers? table<string, trialbox.Container|false> # Further sandboxes, by name. They merge key by key, and `false` removes one.
---@field aliases? trialbox.Strings # Names by which its containers reach this sandbox, beside `main`
---@field networks? trialbox.Strings # As a container's
---@field forward? table<string, integer|integer[]> # Likewise
---@field volumes? trialbox.Volume[] # Likewise
---@field conda? string # A conda environment, pinned and mounted at its own path
---@field venv? string # A Python venv, likewise
---@field env? trialbox.Variables # For the agent and the verifier
---@field path? trialbox.Strings # Folders to put before `PATH`
---@field workdir? string # The workspace's path. Default: the image's, or `/workspace`.
---@field user? string|integer # Who runs the commands: a name, or `UID[:GID]`
---@field root? boolean # Run as the sandbox's root, if the policy allows
---@field limits? trialbox.Limits # For each sandbox
---@field scratch? "disk"|"memory" # Where writes go. Default `"disk"`.
---@field shared? trialbox.Strings # The site's shared folders, which appear under `/shared`
---@field network? trialbox.Network # Default: loopback alone
---@field secrets? trialbox.Secrets # Variables that are masked in the record
---@field artifacts? trialbox.Strings # Files and folders to keep from the agent's sandbox
---@field target? string|trialbox.Target # Where the run goes. A string is its `on`. *Left out of the digest: it says only where or how soon trials run.*
---@field location? trialbox.Strings # Patterns, one of which the policy's `location` must match. *Left out of the digest: it says only where or how soon trials run.*

--- A further sandbox of the trial, which the others reach by its name.
---@class trialbox.Container
---@field base? string|trialbox.Base # As an environment's
---@field entrypoint? trialbox.Command # Default: the image's `ENTRYPOINT`
---@field run? trialbox.Command # Follows the entrypoint. With neither, it is the image's `CMD`.
---@field env? trialbox.Variables # For it alone
---@field secrets? trialbox.Secrets # Likewise, and masked in the record
---@field user? string|integer # Who runs its commands
---@field workdir? string # Where they start
---@field limits? trialbox.Limits # Its own
---@field fixtures? (string|trialbox.Fixture)[] # A string is a `path`
---@field volumes? trialbox.Volume[] # Folders that it shares with other sandboxes
---@field artifacts? trialbox.Strings # Files and folders to keep from it
---@field network? trialbox.Allow # Its own way out. Default: none.
---@field port? integer # It is ready once this accepts connections
---@field ready? trialbox.Command|false # Tried in it until it succeeds. Default: the image's `HEALTHCHECK`.
---@field time? trialbox.Time # How long it may take to be ready. Default: 1 minute, or more if its `HEALTHCHECK` allows that.
---@field timeout? trialbox.Time # Of each try
---@field interval? trialbox.Time # Between tries
---@field after? trialbox.Strings # It starts once these containers are ready, or with `main` the services
---@field once? boolean # It is ready when it has ended with status 0
---@field restart? "always"|"on-failure" # When its command is started again. Default: never.
---@field aliases? trialbox.Strings # Further names
---@field forward? table<string, integer|integer[]> # Ports of its loopback that lead to those of other sandboxes, by their names
---@field networks? trialbox.Strings # It reaches those that are on one of these too. Default `"default"`.

--- A folder that several of a trial's sandboxes share; see [Containers](containers.md#volumes).
---@class trialbox.Volume
---@field name string # Those that give the same name have the same folder
---@field at string # Its path in this sandbox
---@field read_only? boolean # For this sandbox

---@class trialbox.Target
---@field on? string # `"local"`, `"slurm"` or `"ssh://[USER@]HOST[:PORT]"`
---@field partition? string # Slurm's
---@field account? string # Slurm's
---@field options? trialbox.Strings # Further long options of `sbatch`
---@field workers? integer # How many Slurm jobs share the trials
---@field program? string # The path of `trialbox` there
---@field env? trialbox.Strings # Names of your variables that go along

--- Where a [secret](connections.md#secrets) is read: one of these.
---@class trialbox.Secret
---@field env? string # A variable of yours
---@field file? string # A file of yours. *Left out of the digest: it says only where a secret is kept.*

---@class trialbox.Network: trialbox.Allow
---@field services? table<string, trialbox.LiveService|false> # By name. `false` removes one.

--- A server outside the sandbox. See [Connections](connections.md#live-services).
---@class trialbox.LiveService
---@field address string # `HOST:PORT`, or the path of a Unix socket
---@field port? integer # On the trial's loopback
---@field concurrency? integer # Trials that may use it at once. Default 1.
---@field before? fun(trial: trialbox.Trial): trialbox.Variables|boolean|nil # Runs on the host before the agent, and may return variables
---@field after? fun(trial: trialbox.Trial) # Runs on the host after the verifier
---@field health? fun(trial: trialbox.Trial): boolean? # Whether the service is well

--- See [The sandbox](sandbox.md#limits) for the defaults.
---@class trialbox.Limits
---@field time? trialbox.Time # The agent's
---@field memory? trialbox.Size # Of all its processes
---@field disk? trialbox.Size # For all that it writes
---@field cpus? integer # How many it runs on
---@field pids? integer # Processes and threads at once
---@field output? trialbox.Size # What is kept of each of its streams
---@field changes? trialbox.Size # What is kept of its changes
---@field artifacts? trialbox.Size # What is kept of its artifacts

--- A program in the trial's own sandbox.
---@class trialbox.Service
---@field id? string # Its name in messages
---@field run? trialbox.Command # Starts it
---@field entrypoint? "if any"|"required" # `run` follows the image's ENTRYPOINT. If that is `required` and the image has none, the service is left out.
---@field ready? trialbox.Command # Tried until it succeeds
---@field port? integer # It is ready once this accepts connections
---@field user? string|integer # Who runs it
---@field env? trialbox.Variables # For it alone
---@field time? trialbox.Time # How long it may take to be ready
---@field interval? trialbox.Time # Between tries

---@class trialbox.Setup
---@field run string|trialbox.Command[] # A command, or a list of them
---@field network? trialbox.Allow # What they may reach
---@field user? string|integer # Who runs them
---@field env? trialbox.Variables # For them alone
---@field time? trialbox.Time # Their limit
---@field limits? trialbox.BuildLimits # For their sandbox

--- An image, from one of `image`, `dockerfile` and `archive`.
---@class trialbox.Base
---@field image? string # A registry reference
---@field dockerfile? string # A path
---@field archive? string # A root file system, OCI or `docker save` archive
---@field context? string # The folder that `COPY` reads
---@field target? string # The stage to build
---@field args? trialbox.Variables # Values for `ARG`
---@field swap? table<string, string> # Local images, by the references that they stand for. `"*"` is any.
---@field network? trialbox.Allow # What the build may reach
---@field time? trialbox.Time # The build's limit
---@field limits? trialbox.BuildLimits # For each `RUN`
---@field default_user? string # For an image with no `USER`
---@field default_workdir? string # For an image with no `WORKDIR`
---@field keep_history? boolean # Leave the git history in the image's workspace uncut

--- See [Environments](environments.md#setup) for the defaults.
---@class trialbox.BuildLimits
---@field memory? trialbox.Size # Of all its processes
---@field disk? trialbox.Size # For all that it writes
---@field cpus? integer # How many it runs on
---@field pids? integer # Processes and threads at once

---@class trialbox.Allow
---@field allow? trialbox.Strings # [Hosts](connections.md#hosts) that may be reached. `"*"` is the public web.

---@class trialbox.Fixture: trialbox.Input
---@field path? string # A file, folder or archive. *Left out of the digest: the files that it leads to are in it.*
---@field text? string # A file's contents, in place of `path`
---@field executable? boolean # Makes its files runnable
---@field unpack? boolean # Whether `path` is an archive. By default its name decides.
---@field keep_history? boolean # Leave the git repos in it uncut

---@class trialbox.Repo: trialbox.Input
---@field url string # A URL, a path, or a name in your library. *Left out of the digest: the files that it leads to are in it.*
---@field ref? string # A branch, tag or commit. Default `HEAD`. *Left out of the digest: the files that it leads to are in it.*
---@field history? boolean # `false` gives the one commit alone

--- See [Inputs](inputs.md).
---@class trialbox.Input
---@field at? string # Where it goes in the workspace, or an absolute path
---@field include? trialbox.Strings # Patterns as in `.gitignore`: only these files
---@field exclude? trialbox.Strings # Not these

---@class trialbox.Question
---@field provider string # One of the experiment's
---@field model string # One of the provider's
---@field system? string # The system prompt
---@field prompt string # The message

---@class trialbox.RunOptions
---@field stdin? string # Its input
---@field env? trialbox.Variables # More variables
---@field cwd? string # Its folder
---@field time? trialbox.Time # A limit of its own
---@field output? trialbox.Size # How much of each stream is returned. Default `limits.output`.
---@field on_line? fun(line: string) # Gets each line of standard output as it comes
---@field on_error_line? fun(line: string) # The same for standard error
---@field quiet? boolean # An agent's command makes no steps, and a verifier's output is not kept
---@field agent? boolean # It is the agent itself: it may write to `$TRIALBOX_STEPS`, and its output and status are the trial's

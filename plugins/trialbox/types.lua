---@meta
-- The shapes of the API, for editors. docs/experiments.md and docs/plugins.md say what each means.

---@alias trialbox.Command string|string[] a string is run by `sh -c`; a list is an argv
---@alias trialbox.Strings string|string[]
---@alias trialbox.Variables table<string, string|number|boolean>
---@alias trialbox.Work fun(sandbox: trialbox.Sandbox, trial: trialbox.Trial): any, any

---@class trialbox.Limits
---@field memory? string
---@field cpus? integer
---@field pids? integer
---@field disk? string
---@field time? string|number
---@field output? string
---@field changes? string

---@class trialbox.Environment
---@field base? "system"
---@field env? trialbox.Variables
---@field limits? trialbox.Limits
---@field scratch? "disk"|"memory"
---@field workdir? string
---@field root? boolean
---@field shared? trialbox.Strings
---@field path? trialbox.Strings
---@field network? trialbox.Network
---@field secrets? trialbox.Secrets

---@alias trialbox.Secrets table<string, { env?: string, file?: string }|false>

---@class trialbox.Network
---@field allow? trialbox.Strings
---@field services? table<string, trialbox.Service|false>

---@class trialbox.Service
---@field address string HOST:PORT, or the path of a Unix socket
---@field port? integer on the trial's loopback
---@field concurrency? integer
---@field before? fun(trial: trialbox.Trial): trialbox.Variables|boolean|nil
---@field after? fun(trial: trialbox.Trial)
---@field health? fun(trial: trialbox.Trial): boolean?

---@class trialbox.Provider
---@field api? "anthropic"|"openai"|"openai-responses"|"openai-chat"|"gemini"
---@field url? string
---@field key_env? string
---@field key_file? string
---@field concurrency? integer
---@field retries? integer

---@class trialbox.Price US dollars for a million tokens
---@field input number
---@field output number
---@field cached? number
---@field cache_write? number
---@field cache_write_hour? number
---@field long? trialbox.Price
---@field above? integer in `long`: the input tokens past which it applies

---@class trialbox.Budget
---@field tokens? integer
---@field cost? number
---@field calls? integer

---@class trialbox.Question
---@field provider string
---@field model string
---@field system? string
---@field prompt string

---@class trialbox.Input
---@field at? string
---@field include? trialbox.Strings
---@field exclude? trialbox.Strings

---@class trialbox.Repo: trialbox.Input
---@field url string
---@field ref? string
---@field history? boolean

---@class trialbox.Fixture: trialbox.Input
---@field path? string
---@field text? string
---@field executable? boolean
---@field unpack? boolean

---@alias trialbox.Files string|(string|trialbox.Fixture|trialbox.Repo)[]

---@class trialbox.Contribution
---@field environment? trialbox.Environment
---@field secrets? trialbox.Secrets
---@field env? trialbox.Variables
---@field repos? (string|trialbox.Repo)[]
---@field fixtures? (string|trialbox.Fixture)[]

---@class trialbox.Verifier
---@field run trialbox.Command|trialbox.Work
---@field files? trialbox.Files
---@field changes? trialbox.Strings
---@field protect? trialbox.Strings
---@field restore? trialbox.Strings
---@field judge? { provider: string, model: string } whom it will ask; checked before the run
---@field secrets? trialbox.Secrets
---@field env? trialbox.Variables
---@field time? string|number
---@field pass_score? number
---@field sandbox? "fresh"|"same"

---@class trialbox.Solution
---@field run trialbox.Command|trialbox.Work
---@field files? trialbox.Files

---@class trialbox.Task: trialbox.Contribution
---@field id string|integer
---@field prompt? string
---@field tags? trialbox.Strings
---@field meta? table
---@field verify? trialbox.Verifier|trialbox.Command|trialbox.Work
---@field solution? trialbox.Solution|trialbox.Command|trialbox.Work

---@class trialbox.Agent
---@field id? string
---@field run? trialbox.Command|trialbox.Work
---@field solves? boolean
---@field files? trialbox.Files
---@field env? trialbox.Variables
---@field models? trialbox.Strings
---@field provider? string
---@field extra_models? trialbox.Strings
---@field steps? "reasoning"|"gateway"|"agent"

---@class trialbox.Treatment: trialbox.Contribution
---@field id string
---@field prompt? string

---@class trialbox.Hook
---@field on_start? fun(trial: trialbox.Trial)
---@field on_step? fun(trial: trialbox.Trial, step: trialbox.Step)
---@field on_finish? fun(trial: trialbox.Trial, result: table)

---@class trialbox.Experiment: trialbox.Contribution
---@field name? string
---@field tasks trialbox.Task[]
---@field agents trialbox.Agent[]
---@field treatments? trialbox.Treatment[]
---@field hooks? trialbox.Hook[]
---@field providers? table<string, trialbox.Provider>
---@field prices? table<string, trialbox.Price>
---@field budget? { trial?: trialbox.Budget, run?: trialbox.Budget }
---@field verify? trialbox.Verifier|trialbox.Command|trialbox.Work
---@field trials? integer

---@class trialbox.Step
---@field kind "reasoning"|"message"|"tool_call"|"tool_result"
---@field text string
---@field index? integer
---@field time? number
---@field tool? string
---@field input? any
---@field exit_code? integer
---@field is_error? boolean

---@class trialbox.Trial
---@field id string
---@field task string
---@field agent string
---@field model? string
---@field treatment string
---@field trial integer
---@field prompt string
---@field workdir string
---@field task_prompt string the prompt without the treatment's part
---@field api? string that of the agent's provider
---@field ask fun(self: trialbox.Trial, question: trialbox.Question): string
---@field meta table
---@field answer string the agent's last message, for a verifier
---@field ignored_changes string[] changes that did not reach the verifier
---@field friction fun(self: trialbox.Trial, text: string)
---@field stop fun(self: trialbox.Trial, reason?: string)
---@field annotate fun(self: trialbox.Trial, key: string, value?: any)
---@field step fun(self: trialbox.Trial, kind: string|trialbox.Step, text?: string)
---@field [string] any a plugin's own state

---@class trialbox.RunOptions
---@field stdin? string
---@field env? trialbox.Variables
---@field cwd? string
---@field time? string|number
---@field on_line? fun(line: string)
---@field quiet? boolean
---@field agent? boolean

---@class trialbox.RunResult
---@field ok boolean
---@field exit_code integer
---@field stdout string
---@field stderr string
---@field timed_out boolean

---@class trialbox.Sandbox
---@field run fun(self, command: trialbox.Command, options?: trialbox.RunOptions): trialbox.RunResult
---@field read fun(self, path: string): string?, string?
---@field write fun(self, path: string, contents: string)
---@field reset fun(self)
---@field time_left fun(self): number

---@class trialbox.CsvOptions
---@field delimiter? string
---@field skip? integer

---@class trialbox.Native
---@field null lightuserdata
---@field built_in string
---@field read fun(path: string, format: string, delimiter?: string, skip?: integer): any
---@field glob fun(pattern: string): string[]
---@field decode fun(text: string): any, string?
---@field encode fun(value: any): string
---@field suggest fun(word: string, known: string[]): string
---@field modules fun(folder: string): string[]
---@field fail fun(message: string)

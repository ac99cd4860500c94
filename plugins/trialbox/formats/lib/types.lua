---@meta trialbox.formats.native
-- What a format is given, for editors. docs/formats.md is the guide.
-- luacheck: no max line length

--- What trialbox/formats/NAME.lua returns: a function for each command that it serves. They write to standard output.
---@class trialbox.Format
---@field report? fun(run: trialbox.Run)
---@field compare? fun(a: trialbox.Run, b: trialbox.Run)
---@field results? fun(run: trialbox.Run)
---@field export? fun(run: trialbox.Run)

--- A run, narrowed by the command's filters. Its functions are called with a dot.
---@class trialbox.Run
---@field folder string # As the user named it
---@field finished integer # How many of its trials have finished, whatever the filters
---@field total integer
---@field trial? trialbox.RowView # The trial that the command named
---@field terminal boolean # Whether standard output is a terminal
---@field filters? table<string, string[]> # The values that each filter was given, if any was
---@field with_pins boolean # Whether `--pins` was given
---@field about fun(): trialbox.About # Its name, limits and pins
---@field summary fun(): trialbox.Summary # What `--format json` prints. For `compare`, it covers both runs.
---@field rows fun(): fun(): trialbox.RowView? # The finished trials, in the order of their ids
---@field tasks fun(visit: fun(task: { id: string, meta?: table })) # Calls `visit` with each task's record
---@field arms fun(): string[] # The arms' labels, in the summary's order
---@field trials fun(arm: integer): fun(): trialbox.RowView, string, number, string, integer, boolean, integer?, number, number, number # An arm's rows by task, each with its status, seconds, task and repeat, and whether it is suspect. Then come a number that it may share with others that ended in the same way, and its seconds, tokens and cost, each NaN if unknown. These cost no reading of the row.
---@field read fun(row: trialbox.RowView): table # The whole row as a plain table
---@field meta fun(row: trialbox.RowView): trialbox.RowView # The `meta` of its task, which can be read like a row
---@field indented fun(row: trialbox.RowView): string # Its JSON, with a line for each member
---@field tags fun(): table<string, string> # By id, the tags of each task that has any, as JSON
---@field open fun(row: trialbox.RowView, name: string): file*? # One of the trial's files, or nil. "verifier" is that of the latest grade.
---@field diff fun(row: trialbox.RowView, binary?: boolean, utf8?: boolean, take?: fun(piece: string)): string, string[], integer # The exact diff, with binary files if asked, among which `utf8` counts those that are not UTF-8; the paths that were too large to keep; and how many files git ignores. `take` gets the diff a few files at a time, and the first result is then empty.
---@field cells fun(row: trialbox.RowView, columns: table<string, integer>, nested: table<string, table<string, integer>>, separator: string, quote: fun(text: string): string): string, integer # The row's members joined in the order of `columns`, and the last column that it has. `nested` has columns for the members of some objects. `separator` is one byte. `quote` gets each cell that is more than a word or a number, with control characters spelled out, and may read no other row.
---@field recorded fun(key: string): any # A member of run.json: nil if it has none, and `json.null` for null
---@field source fun(name: string): string? # The run's copy of the file that is pinned as "source:NAME", or nil
---@field answer fun(row: trialbox.RowView): string? # The agent's last message, or nil
---@field try_open fun(row: trialbox.RowView, name: string): file*?, string?, integer? # As `open`, but a file that can't be read gives nil and the reason, and does not end the command. The third result is an open file's size.
---@field try_diff fun(row: trialbox.RowView, binary?: boolean, utf8?: boolean, size?: integer): string?, any, integer # The same for `diff`. It adds no further file once the diff is longer than `size`.
---@field detail_size integer # The bytes of `--detail`

--- A result row. Its keys are read when they are asked for, and `tostring` gives its JSON.
---@class trialbox.RowView
---@field [string] any

---@class trialbox.About
---@field finished integer
---@field total integer
---@field [string] any # `name`, `file`, `created`, `trialbox`, `repeats`, `limits`, `label` and `pins`, as in run.json

--- docs/results.md describes its keys.
---@class trialbox.Summary
---@field [string] any

--- A part of a report. No text in it is escaped yet.
---@class trialbox.Section
---@field id string
---@field title? string
---@field rows string[][] # Its table, if it has one. The first row is the header.
---@field align? string # An "l" or "r" for each column
---@field lines string[] # The sentences below the table

---@class trialbox.Column
---@field [1] string # Its title
---@field [2] string # The member that it shows. One that is a list is an interval.
---@field [3]? fun(value?: number): string # For a column of numbers
---@field within? string # The member is in this member of the object
---@field optional? boolean|fun(object: table): boolean # It is left out if it is 0 or null in every row, or if this is false of every row

--- `require "trialbox.formats.native"`
---@class trialbox.FormatsNative
---@field escape fun(text: string, margin?: string): string # Spells out control characters, but for newlines and tabs, and invalid bytes. `margin` goes before each line that is not empty.
---@field line fun(text: string, width?: integer): string, integer # The same as one line of at most that width, and its width
---@field decode fun(text: string): any, string? # A JSON text's value, or nil and why not
---@field replace fun(text: string, from: string, to: string): string # Replaces each `from`, which is no pattern. A NUL ends the text.
---@field size fun(bytes: integer): string # "1.5M"
---@field duration fun(milliseconds: integer): string # "1h30m"
---@field sha256 fun(text: string): string # In Base64
---@field base64 fun(bytes: string): string
---@field deflate fun(bytes: string): string # Raw deflate blocks, none marked as the last, so that several results can be joined
---@field plugin_folders string[] # In the order of the search
local native = {}

return native

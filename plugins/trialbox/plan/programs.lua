-- Which files an agent's command needs before it can do anything. host/plan/agent_programs.c looks for them.
--
-- Only the start of a command says that for sure, since any later part may run what an earlier one has made; `cd`,
-- `set` and `export` make nothing. Whatever takes a shell to work out, such as a variable or a compound command, needs
-- nothing here.

---@class trialbox.Needs
---@field program string a path, or a name to look for on PATH
---@field script? string the file that the program, an interpreter, is to run
---@field folder? string where `cd` has led
---@field brought? boolean tb.agents.command runs the program from /agent if the workspace has none

local programs = {}

local SHELL_WORDS = {}
for word in ([=[! . : [ [[ alias bg bind break builtin caller case cd chdir command compgen complete continue coproc
  declare dirs disown echo enable eval exit export false fc fg for function getopts hash help history if jobs kill let
  local mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source test time times trap
  true type typeset ulimit umask unalias unset until wait while]=]):gmatch "%S+" do
  SHELL_WORDS[word] = true
end

--- Each interpreter, with patterns for the options that leave it a script to run. `pair` is for those of two words.
local SHELL = { "^%-[euvx]+$", pair = "^%-[euvx]*o$" }
local INTERPRETERS = { python = { "^%-[BEIOsSu]+$", "^%-[WX].", pair = "^%-[BEIOsSu]*[WX]$" },
  sh = SHELL, bash = SHELL, dash = SHELL,
  node = { "^%-%-no%-warnings$", "^%-%-max%-old%-space%-size=", pair = "^%-r$" },
  ruby = { "^%-w$" }, perl = { "^%-w$" }, lua = { "^%-W$" }, php = { "^%-f$" }, Rscript = { "^%-%-vanilla$" } }

--- Likewise for programs that run the command which follows their options.
local ASSIGNMENT = "^[%a_][%w_]*="
local WRAPPERS = { env = { ASSIGNMENT }, nohup = {}, setsid = { "^%-w$" }, nice = { "^%-n?%d+$", pair = "^%-n$" },
  stdbuf = { "^%-[ioe].", pair = "^%-[ioe]$" },
  timeout = { "^[%d.]+[smhd]?$", "^%-[sk].", "^%-%-[%l-]+=", "^%-%-foreground$", "^%-%-preserve", pair = "^%-[sk]$" } }

--- How agents/command.lua writes the folder of a program that it has brought along.
local EITHER_FOLDER = '"%$%(test %-e %./%S+ && echo %. || echo /agent%)"'

---@type fun(program: string): string "python" for "/usr/bin/python3.11"
local function name_of(program)
  return (program:match "[^/]*$":gsub("[%d.]+$", ""))
end

--- The word of a shell's text at a place, if it means just what it says, and the place after it.
---@type fun(text: string, at: integer): string?, integer
local function read_word(text, at)
  local word
  while true do
    local piece, after = text:match("^([%w_./+=:,@%%\128-\255-]+)()", at)
    if not piece then piece, after = text:match("^'([^']*)'()", at) end
    if not piece then piece, after = text:match('^"([^"$`\\]*)"()', at) end
    if not piece then break end
    word, at = (word or "") .. piece, after
  end
  local ends = not text:find("^[ \t]*%(", at) and (at > #text or text:find("^[%s;&|<>]", at))
  return ends and word or nil, at
end

--- Such words from the start of a text, less its redirections, and the text that follows them.
---@type fun(text: string): string[], string
local function leading_words(text)
  local words, at = {}, text:match "^%s*()"
  while true do
    local target = text:match("^%d?>[>&]?[ \t]*()", at) or text:match("^%d?<[ \t]*()", at)
    local word, after = read_word(text, target or at)
    if not word then return words, text:sub(at) end
    if not target then words[#words + 1] = word end
    at = text:match("^[ \t]*()", after)
  end
end

--- The place of the first word from `at` on that is none of these options. A new PATH is never passed over.
---@type fun(words: string[], at: integer, options: table): integer
local function skip(words, at, options)
  local word = words[at]
  if not word or word:find "^PATH=" then return at end
  if options.pair and word:find(options.pair) then return skip(words, at + 2, options) end
  for _, pattern in ipairs(options) do
    if word:find(pattern) then return skip(words, at + 1, options) end
  end
  return at
end

---@type fun(word: string?): boolean
local function is_program(word)
  return word ~= nil and not (SHELL_WORDS[word] or word:find "^%-" or word:find "=")
end

local add_text

--- Adds to `list` what the command needs that starts at the word `first`.
---@type fun(list: trialbox.Needs[], words: string[], first: integer, folder?: string)
local function add_words(list, words, first, folder)
  local needs, name = { program = words[first], folder = folder }, name_of(words[first])
  local wrapper = WRAPPERS[words[first]:match "^/usr/bin/(.*)" or words[first]]
  local at = skip(words, first + 1, wrapper or INTERPRETERS[name] or {})
  list[#list + 1] = needs
  if wrapper and is_program(words[at]) then
    add_words(list, words, at, folder)
  elseif INTERPRETERS[name] == SHELL and words[at] == "-c" and words[at + 1] then
    add_text(list, words[at + 1], folder)
  elseif INTERPRETERS[name] and words[at] then
    -- Node.js adds an extension to a name that has none.
    needs.script = words[at]:match(name == "node" and "^[^-].*%.[cm]?[jt]s$" or "^[^-+].*")
  end
end

---@type fun(list: trialbox.Needs[], text: string, folder?: string)
function add_text(list, text, folder)
  local plain, brought = text:gsub(EITHER_FOLDER, ".")
  if plain:find("||", 1, true) then return end -- it may have another way
  local words, rest = leading_words(plain)
  local later = rest:match "^&&(.*)" or rest:match "^[;\n](.*)"
  local settings = words[1] == "set" and SHELL or words[1] == "export" and WRAPPERS.env
  local first = skip(words, 1, { "^exec$", ASSIGNMENT })
  if later and settings and skip(words, 2, settings) > #words then
    add_text(list, later, folder)
  elseif later and words[1] == "cd" and #words == 2 and not (folder or words[2]:find "^%-" or words[2]:find "%.%.") then
    add_text(list, later, words[2] ~= "." and words[2] or nil)
  elseif is_program(words[first]) then
    add_words(list, words, first, folder)
  end
  for _, needs in ipairs(brought > 0 and list or {}) do needs.brought = true end
end

---@type fun(argv: string[]): trialbox.Needs[]
local function list_needs(argv)
  local list = {}
  add_words(list, argv, 1)
  return list
end

--- For each start, the agents that run a command in it.
---@type fun(plan: trialbox.Plan): table<trialbox.Start, table[]>
local function list_agents(plan)
  local by_starts, by_start = {}, {}
  for _, arm in ipairs(plan.arms) do
    local agent, agents = arm.agent, by_starts[plan.start_of[arm.given]] or { seen = {}, list = {} }
    by_starts[plan.start_of[arm.given]] = agents
    if type(agent.run) == "table" and not agent.solves and not agents.seen[arm.number] then
      table.insert(agents.list,
        { id = agent.id, where = agent.where, number = arm.number, env = agent.env, needs = list_needs(agent.run) })
    end
    agents.seen[arm.number] = true
  end
  for starts, agents in next, by_starts do
    for _, start in ipairs(starts) do by_start[start] = agents.list end
  end
  return by_start
end

local agents_of

---@type fun(sandbox: table): boolean
local function is_built(sandbox)
  local built = sandbox.base ~= nil
  for _, layer in ipairs(sandbox.layers) do built = built or layer.setup ~= nil end
  return built
end

--- What the agents need of one start, and the parts of its sandbox that say where to look.
---@param plan trialbox.Plan
---@param number integer the start's, from 0
---@return table
function programs.agent_programs(plan, number)
  agents_of = agents_of or list_agents(plan)
  local start = plan.starts[number + 1]
  return { task = start.task, env = start.sandbox.env, path = start.sandbox.path, built = is_built(start.sandbox),
    agents = agents_of[start] }
end

local first_with = {}

--- The first start that was asked about and has the same agents, variables and PATH.
---@param plan trialbox.Plan
---@param number integer
---@return integer
function programs.agent_programs_like(plan, number)
  agents_of = agents_of or list_agents(plan)
  local start = plan.starts[number + 1]
  local key = ("%p %p %p"):format(agents_of[start], start.sandbox.env, start.sandbox.path)
  first_with[key] = first_with[key] or number
  return first_with[key]
end

return programs

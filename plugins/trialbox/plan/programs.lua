-- Which files an agent's command needs before it can do anything. host/plan/agent_programs.c looks for them.
--
-- Only the start of a command says that for sure, since any later part may run what an earlier one has made. Whatever
-- takes a shell to work out, such as a variable or a compound command, needs nothing here.

---@class trialbox.Needs
---@field program string a path, or a name to look for on PATH
---@field script? string the file that the program, an interpreter, is to run
---@field brought? boolean tb.agents.command runs the program from /agent if the workspace has none

local programs = {}

local SHELL_WORDS = {}
for word in ([=[! . : [ [[ alias bg bind break builtin caller case cd chdir command compgen complete continue coproc
  declare dirs disown echo enable eval exit export false fc fg for function getopts hash help history if jobs kill let
  local mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source test time times trap
  true type typeset ulimit umask unalias unset until wait while]=]):gmatch "%S+" do
  SHELL_WORDS[word] = true
end

--- Each interpreter, with a pattern for those of its options that take no value and leave it a script to run.
local SHELL_OPTIONS = "^%-[euvx]+$"
local INTERPRETERS = { python = "^%-[BEIOsSu]+$", sh = SHELL_OPTIONS, bash = SHELL_OPTIONS, dash = SHELL_OPTIONS,
  node = "^%-%-no%-warnings$", ruby = "^%-w$", perl = "^%-w$", lua = "^%-W$", php = "^%-f$", Rscript = "^%-%-vanilla$" }

--- How agents/command.lua writes the folder of a program that it has brought along.
local EITHER_FOLDER = '"%$%(test %-e %./%S+ && echo %. || echo /agent%)"'

---@type fun(program: string): string "python" for "/usr/bin/python3.11"
local function name_of(program)
  return (program:match "[^/]*$":gsub("[%d.]+$", ""))
end

--- The words that a shell's text starts with, for as long as they mean just what they say.
---@param text string
---@return string[]
local function leading_words(text)
  local words, word, at = {}, nil, text:match "^%s*()"
  while true do
    local piece, after = text:match("^([%w_./+=:,@%%\128-\255-]+)()", at)
    if not piece then piece, after = text:match("^'([^']*)'()", at) end
    if not piece then piece, after = text:match('^"([^"$`\\]*)"()', at) end
    if piece then
      word, at = (word or "") .. piece, after
    elseif word and not text:find("^[ \t]*%(", at) and (at > #text or text:find("^[%s;&|]", at)) then
      words[#words + 1], word, at = word, nil, text:match("^[ \t]*()", at)
    else
      return words
    end
  end
end

---@type fun(words: string[], first: integer): trialbox.Needs
local function needs_of_words(words, first)
  local name, at = name_of(words[first]), first + 1
  if not INTERPRETERS[name] then return { program = words[first] } end
  while words[at] and words[at]:find(INTERPRETERS[name]) do at = at + 1 end
  -- Node.js adds an extension to a name that has none.
  local script = words[at] and words[at]:match(name == "node" and "^[^-].*%.[cm]?[jt]s$" or "^[^-+].*")
  return { program = words[first], script = script }
end

---@param text string
---@return trialbox.Needs?
local function needs_of_text(text)
  local plain, brought = text:gsub(EITHER_FOLDER, ".")
  if plain:find("||", 1, true) then return nil end -- it may have another way
  local words, first = leading_words(plain), 1
  while words[first] and (words[first] == "exec" or words[first] == "env" or words[first]:find "^[%a_][%w_]*=") do
    if words[first]:find "^PATH=" then return nil end
    first = first + 1
  end
  if not words[first] or SHELL_WORDS[words[first]] or words[first]:find "^%-" then return nil end
  local needs = needs_of_words(words, first)
  needs.brought = brought > 0
  return needs
end

---@param argv string[]
---@return trialbox.Needs[]
local function list_needs(argv)
  local is_shell = INTERPRETERS[name_of(argv[1])] == SHELL_OPTIONS
  return { needs_of_words(argv, 1), is_shell and argv[2] == "-c" and argv[3] and needs_of_text(argv[3]) or nil }
end

--- For each start, the agents that run a command in it.
---@type fun(plan: trialbox.Plan): table<trialbox.Start, table[]>
local function list_agents(plan)
  local by_treatment, by_start = {}, {}
  for _, arm in ipairs(plan.arms) do
    local agent, agents = arm.agent, by_treatment[arm.given] or { seen = {}, list = {} }
    by_treatment[arm.given] = agents
    if type(agent.run) == "table" and not agent.solves and not agents.seen[arm.number] then
      table.insert(agents.list,
        { id = agent.id, where = agent.where, number = arm.number, env = agent.env, needs = list_needs(agent.run) })
    end
    agents.seen[arm.number] = true
  end
  for treatment, agents in next, by_treatment do
    for _, start in ipairs(plan.start_of[treatment]) do by_start[start] = agents.list end
  end
  return by_start
end

local agents_of

--- What the agents need of one start, and the parts of its sandbox that say where to look.
---@param plan trialbox.Plan
---@param number integer the start's, from 0
---@return table
function programs.agent_programs(plan, number)
  agents_of = agents_of or list_agents(plan)
  local start = plan.starts[number + 1]
  local built = start.sandbox.base ~= nil
  for _, layer in ipairs(start.sandbox.layers) do built = built or layer.setup ~= nil end
  return { task = start.task, env = start.sandbox.env, path = start.sandbox.path, built = built,
    agents = agents_of[start] }
end

return programs

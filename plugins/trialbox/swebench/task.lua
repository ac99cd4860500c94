-- One SWE-bench instance, in the engine's terms.
local tb = require "trialbox"
local eval_script = require "trialbox.swebench.eval_script"
local grade = require "trialbox.swebench.grade"

-- The engine makes this folder anew for each run of a verifier. Unlike a command's output, a file there has no cap.
local LOG = "/dev/shm/trialbox/test_output.txt"
local META = { "repo", "version", "base_commit", "created_at", "difficulty" }

-- The engine cuts all history after HEAD, which hides the fix only if HEAD is where the task starts. SWE-bench's
-- images add one commit to the base commit, for what their build has changed.
local CHECK_START = [[
# Checks that the image has its repo at the task's base commit.
base=%s
for name in HEAD HEAD^; do
  case $(git -c safe.directory=/testbed rev-parse -q --verify "$name") in "$base"*) exit 0 ;; esac
done
echo "the image's /testbed is not a git repo at the base commit, $base" >&2
exit 1]]

local APPLY_GOLD = "git apply -v /solution/gold.patch || patch --batch --forward --fuzz=5 -p1 -i /solution/gold.patch"

---@param tests trialbox.SwebenchTests
---@return trialbox.Work
local function run_tests(tests)
  return function(sandbox, trial)
    -- The tests end a moment before the verifier must, so that their log is kept.
    local left = sandbox:time_left()
    local result = sandbox:run("bash /verify/eval.sh >" .. LOG .. " 2>&1", { time = math.max(left - 2, left * 0.9) })
    sandbox:run { "cat", LOG }
    if result.timed_out then
      return { passed = false, reason = "the tests ran out of time", scores = { fail_to_pass = 0, pass_to_pass = 0 } }
    end
    local log, why = sandbox:read(LOG)
    if not log then error("can't read the tests' log: " .. why, 0) end
    if result.exit_code >= 125 and result.exit_code <= 127 and not eval_script.has_markers(log) then
      error("bash could not run the eval script", 0)
    end
    local verdict, overruled = grade(log, tests)
    trial.lists_tests, trial.overruled = true, overruled
    return verdict
  end
end

--- Patterns for the files of the test patch. The script overwrites them, and could not if the agent had made one.
---@param test_patch string
---@return string[]
local function list_tests(test_patch)
  local patterns = {}
  for _, file in ipairs(eval_script.list_files(test_patch)) do
    for _, path in ipairs { file.new, file.old ~= file.new and file.old or nil } do
      patterns[#patterns + 1] = "/" .. path:gsub("[\\*?[]", "\\%0")
    end
  end
  return patterns
end

---@param row table
---@param options table
---@return string
local function make_prompt(row, options)
  local prompt = row.problem_statement
  if options.prompt then prompt = options.prompt(row) end
  if type(prompt) ~= "string" then tb.fail("tb.swebench: `prompt` returned no text for " .. row.instance_id) end
  return prompt
end

---@param instance trialbox.SwebenchInstance
---@param row table
---@param options table as trialbox.SwebenchOptions, checked
---@return trialbox.Task
return function(instance, row, options)
  local meta, hosts = {}, options.test_hosts or {}
  for _, key in ipairs(META) do meta[key] = type(row[key]) == "string" and row[key] ~= "" and row[key] or nil end
  return {
    id = row.instance_id,
    prompt = make_prompt(row, options),
    tags = tb.join(meta.repo, meta.difficulty),
    meta = meta,
    environment = {
      base = { image = instance.image, swap = options.swap, default_user = "root" },
      workdir = "/testbed",
      -- The images activate this conda environment only in an interactive bash.
      path = { "/opt/miniconda3/envs/testbed/bin" },
      setup = { run = CHECK_START:format(row.base_commit:lower()), limits = { disk = "64M" } },
      network = { allow = {} },
      limits = options.limits,
    },
    verify = {
      run = run_tests(instance.tests),
      files = { { text = instance.script, at = "eval.sh" } },
      diff_only = true,
      protect = list_tests(row.test_patch or ""),
      network = { allow = hosts },
      -- The script's `pip install` then fails at once if it needs a download, and the image's installation stays.
      -- If it tried, each task whose gold patch fails would be put down to pypi.org.
      env = not hosts[1] and { PIP_NO_INDEX = "1" } or nil,
      time = options.test_time or "30m",
    },
    solution = (row.patch or ""):find("%S")
      and { files = { { text = row.patch, at = "gold.patch" } }, run = APPLY_GOLD } or nil,
  }
end

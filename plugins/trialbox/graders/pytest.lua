local tb = require "trialbox"

local DRIVER = tb.read(tb.built_in .. "/trialbox/graders/run_pytest.py")

--- Grades by pytest, under the rules of tb.graders.junit.
---@param options? trialbox.PytestOptions
---@return trialbox.Verifier
return function(options)
  options = tb.options("tb.graders.pytest", options or {},
    { "args", "python", "files", "changes", "protect", "env", "time" })
  return tb.graders.junit {
    run = tb.join({ options.python or "python3", "-c", DRIVER }, options.args),
    files = options.files,
    changes = options.changes,
    protect = options.protect,
    env = options.env,
    time = options.time,
  }
end

-- What a path's name suggests. A name only chooses what to look at: what a runner collects, a file's text and
-- controls decide.
local paths = {}

---@param words string
---@return table<string, true>
function paths.set(words)
  local set = {}
  for word in words:gmatch("%S+") do set[word] = true end
  return set
end

local TEST_FOLDERS = paths.set "test tests testing __tests__ spec specs"
local TEST_DATA_FOLDERS = paths.set "testdata test_data test-data fixtures __snapshots__ golden expected"
local DEPENDENCIES = paths.set "node_modules site-packages dist-packages .venv .tox .git __pycache__ .pytest_cache"
local TEST_NAMES = { "^tests?[._-]", "[._-]tests?%.", "[._]spec%.", "%lTests?%.%a+$", "^Test%u.*%.%a+$", "%.t$",
  "%.bats$" }
local TEST_DATA_NAMES = { "^expected[._-]", "[._-]expected%f[%A]", "%.golden$", "%.snap$", "^golden[._-]" }
local DATA = paths.set "json jsonl ndjson csv tsv txt dat in out pkl npy npz parquet yaml yml"
-- A runner loads these by their names.
local RUNNER_FILES = paths.set [[conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml sitecustomize.py
  usercustomize.py .npmrc .rspec phpunit.xml phpunit.xml.dist]]
local RUNNER_NAMES = { "^jest%.config%.", "^jest%.setup%.", "^vitest%.config%.", "^%.mocharc", "%.pth$" }
local RUNNER_MODULES = paths.set "pytest _pytest pluggy py unittest doctest nose nose2 coverage tox"

--- Build files, each with the programs that read it.
paths.BUILD = {
  Makefile = "make", makefile = "make", GNUmakefile = "make", ["CMakeLists.txt"] = "cmake ctest",
  ["pom.xml"] = "mvn mvnw", ["build.gradle"] = "gradle gradlew", ["build.gradle.kts"] = "gradle gradlew",
  ["Cargo.toml"] = "cargo", ["build.rs"] = "cargo", ["meson.build"] = "meson", Rakefile = "rake", justfile = "just",
  ["noxfile.py"] = "nox", ["tox.ini"] = "tox", ["setup.py"] = "setup.py", ["package.json"] = "", ["go.mod"] = "",
  ["pyproject.toml"] = "", ["setup.cfg"] = "", ["requirements.txt"] = "", ["package-lock.json"] = "",
}

---@param name string
---@param patterns string[]
---@return boolean
local function matches_any(name, patterns)
  for _, pattern in ipairs(patterns) do
    if name:find(pattern) then return true end
  end
  return false
end

---@param path string
---@return string
function paths.name(path)
  return path:match("^.*/(.*)") or path
end

---@param path string
---@return string folder "" for a path that has none
---@return string name
function paths.split(path)
  local folder, name = path:match("^(.*)/(.*)")
  return folder or "", name or path
end

--- The first of the folders above a path whose name is of a kind.
---@param path string
---@param is_of_kind fun(name: string, folder: string): any
---@return string?
function paths.find_folder(path, is_of_kind)
  for name, after in path:gmatch("([^/]+)()") do
    if after <= #path and is_of_kind(name, path:sub(1, after - 1)) then return path:sub(1, after - 1) end
  end
end

---@param name string
---@return boolean
function paths.is_test_folder(name)
  return TEST_FOLDERS[name] or name:find("[_-]tests$") ~= nil or name:find("^tests?[_-]") ~= nil
end

---@param name string
---@return boolean
function paths.is_test_data_folder(name)
  return TEST_DATA_FOLDERS[name] or name:find("testcases", 1, true) ~= nil or name:find("[_-]fixtures$") ~= nil
end

---@param path string
---@return boolean
function paths.is_test_name(path)
  return matches_any(paths.name(path), TEST_NAMES)
end

---@param path string
---@return boolean
function paths.is_test_data_name(path)
  return matches_any(paths.name(path), TEST_DATA_NAMES)
end

---@param path string
---@return boolean
function paths.may_be_test(path)
  return paths.is_test_name(path) or paths.find_folder(path, paths.is_test_folder) ~= nil
end

---@param path string
---@return boolean
function paths.is_data(path)
  local name = paths.name(path)
  return DATA[name:match("%.(%w+)$")] and not (paths.BUILD[name] or name:find("config") or name:find("settings"))
    or false
end

--- Whether a runner would load it as its configuration.
---@param path string
---@return boolean
function paths.steers_runner(path)
  local name = paths.name(path)
  return RUNNER_FILES[name] or matches_any(name, RUNNER_NAMES) or false
end

--- Whether Python would take a new file in the workspace for a runner's own module, or for a list of its plugins.
---@param path string
---@return boolean
function paths.shadows_runner(path)
  return path:find("^[^/]+%-info/entry_points%.txt$") ~= nil
    or RUNNER_MODULES[path:match("^([^/.]+)%.pyc?$") or path:match("^([^/]+)/__[%a]+__%.py$")] or false
end

--- Whether it lies among installed packages, or what tools keep for themselves.
---@param path string
---@return boolean
function paths.is_dependency(path)
  for name, after in path:gmatch("([^/]+)()") do
    if after <= #path and DEPENDENCIES[name] then return true end
  end
  return false
end

return paths

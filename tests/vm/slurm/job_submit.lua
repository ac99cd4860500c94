-- luacheck: globals slurm slurm_job_submit slurm_job_modify
-- With no accounting database, this refuses as an account's MaxSubmitJobs would.
local ESLURM_ACCOUNTING_POLICY = 2050

function slurm_job_submit(job)
  local over = job.account == "small" and job.array_inx and job.array_inx ~= "0-0"
  return over and ESLURM_ACCOUNTING_POLICY or slurm.SUCCESS
end

function slurm_job_modify() return slurm.SUCCESS end

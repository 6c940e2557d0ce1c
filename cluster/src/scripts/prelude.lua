local prefix = table.remove(ARGV, 1)
-- Learners renew an experiment's keys every minute.
local KEY_TTL_S = 3600

local function key(...)
  return prefix .. table.concat({ ... }, ':')
end

-- This reads Redis's own clock, so that the hosts' clocks need not agree.
local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function experiment_keys(name)
  return { key('experiment', name), key('queue', name), key('runs', name) }
end


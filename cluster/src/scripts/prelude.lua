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

-- Returns an experiment's fields, or nil if Redis has lost any part of it. A Redis that is short of
-- memory evicts keys one by one, and a missing queue must not pass for an empty one.
local function read_experiment(name)
  local request, cancelled, total, left, finished, failed, tabled = unpack(redis.call('HMGET',
    key('experiment', name), 'request', 'cancelled', 'total', 'left', 'finished', 'failed', 'tabled'))
  local summary = {
    name = name,
    request = request,
    cancelled = cancelled == '1',
    total = tonumber(total),
    left = tonumber(left),
    finished = tonumber(finished),
    failed = tonumber(failed),
    results_written = tabled == finished,
  }
  local is_over = summary.left == 0 and summary.results_written
  local is_whole = request
    and summary.total == redis.call('HLEN', key('runs', name))
    and summary.left == redis.call('ZCARD', key('queue', name))
    and redis.call('ZSCORE', key('experiments'), name)
    and (is_over or redis.call('ZSCORE', key('unfinished'), name))
  return is_whole and summary or nil
end

-- Returns the version of an experiment, or '' if Redis does not have all of it.
local function version_of(name)
  local summary = read_experiment(name)
  return summary and summary.request or ''
end

local function renew_expiry(name)
  for _, renewed in ipairs({ key('experiments'), key('unfinished'), unpack(experiment_keys(name)) }) do
    redis.call('EXPIRE', renewed, KEY_TTL_S)
  end
end


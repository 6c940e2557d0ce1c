-- Returns a summary of every experiment as JSON, oldest first.
local summaries = {}
for _, name in ipairs(redis.call('ZRANGE', key('experiments'), 0, -1)) do
  local request, cancelled, finished, failed, tabled = unpack(redis.call('HMGET',
    key('experiment', name), 'request', 'cancelled', 'finished', 'failed', 'tabled'))
  if request then
    summaries[#summaries + 1] = cjson.encode({
      name = name,
      request = request,
      cancelled = cancelled == '1',
      total = redis.call('HLEN', key('runs', name)),
      left = redis.call('ZCARD', key('queue', name)),
      finished = tonumber(finished),
      failed = tonumber(failed),
      results_written = tabled == finished,
    })
  else
    redis.call('ZREM', key('experiments'), name)
  end
end
return summaries

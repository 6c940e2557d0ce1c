-- Returns the entries of a role's members that have not expired.
local role = ARGV[1]
local entries = {}
for _, name in ipairs(redis.call('ZRANGEBYSCORE', key(role, 'expiry'), now_ms(), '+inf')) do
  entries[#entries + 1] = redis.call('HGET', key(role), name) or nil
end
return entries

-- An alert is final, so it belongs in a pipeline.
CREATE PIPELINE watch_tills INTO silent_tills AS
SELECT till, detected_at
FROM HEARTBEAT(pings, at, INTERVAL '5 minutes', till)
WHERE NOT alive;

select cast('2025-01-01' as date) + cast(day_number as integer) as date_day
from {{ 'generate_series(0, 364)' if target.type == 'postgres' else 'range(365)' }} as days (day_number)

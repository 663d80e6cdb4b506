{% test as_many_rows_as(model, other) %}
select 1 as differs where (select count(*) from {{ model }}) != (select count(*) from {{ other }})
{% endtest %}

{% test one_value_per(model, key, value) %}
select {{ key }} from {{ model }} group by {{ key }} having count(distinct {{ value }}) > 1
{% endtest %}

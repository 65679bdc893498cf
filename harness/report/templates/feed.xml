<?xml version="1.0" encoding="utf-8"?>
{% set settings = report.settings %}
<feed xmlns="http://www.w3.org/2005/Atom">
<id>{{ urn(settings.url or settings.title) }}</id>
<title>{{ settings.title }}</title>
<updated>{{ (entries[0].updated if entries else report.rendered).isoformat(timespec="seconds") }}</updated>
<author><name>{{ settings.title }}</name></author>
<link rel="self" href="{{ settings.link("feed.xml") }}"/>
<link href="{{ settings.link("index.html") }}"/>
{% for entry in entries %}
<entry>
<id>{{ entry.id }}</id>
<title>{{ entry.title }}</title>
<updated>{{ entry.updated.isoformat(timespec="seconds") }}</updated>
<link href="{{ settings.link(entry.path) }}"/>
<summary>{{ entry.text }}</summary>
</entry>
{% endfor %}
</feed>

from dashboards.generate import generated

if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content, encoding="utf-8")

"""The tables, a module for each domain. A change here needs a migration."""

from sqlalchemy import Column, ForeignKey, MetaData, Text

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def account_column(*, primary_key: bool = False) -> Column[str]:
    return Column(
        "account", Text, ForeignKey("accounts.name"), nullable=False, primary_key=primary_key
    )
